package preset

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"a13n-sandbox/image/store"
)

const defaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// A program is a Dockerfile of ours, made ready to run with no engine.
type program struct {
	// config is the result's.
	config store.Config
	steps  []step
	// fixed are variables that no instruction changes.
	fixed []string
}

// A step is a RUN instruction.
type step struct {
	Env []string
	// Argv is empty for the shell form, which has a Script.
	Argv   []string
	Script string
}

// instructions joins continued lines, and leaves out comments.
func instructions(dockerfile string) (all [][2]string) {
	for line := range strings.Lines(strings.ReplaceAll(dockerfile, "\\\n", "")) {
		if verb, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); verb != "" && verb[0] != '#' {
			all = append(all, [2]string{verb, rest})
		}
	}
	return all
}

// translate takes only what image/Dockerfile and a recipe use, and refuses the rest, so that the two builds cannot drift apart.
func translate(dockerfile string, from store.Config, fixed []string) (*program, error) {
	p := &program{config: from, fixed: fixed}
	p.config.Env = slices.Clone(from.Env)
	if p.lookUp("PATH") == "" {
		p.set(defaultPath)
	}
	for _, instruction := range instructions(dockerfile) {
		switch verb, rest := instruction[0], instruction[1]; verb {
		case "ENV":
			if err := p.setAll(rest); err != nil {
				return nil, err
			}
		case "RUN":
			s := step{Env: slices.Clone(p.config.Env)}
			if json.Unmarshal([]byte(rest), &s.Argv) != nil {
				s.Script = rest
			}
			p.steps = append(p.steps, s)
		case "WORKDIR":
			p.config.WorkingDir = rest
		case "COPY":
			// A recipe's files are all staged first, and the native driver brings its own daemon.
			if !strings.HasSuffix(rest, " "+stage) && !strings.HasPrefix(rest, "dist/image/a13n-envd ") {
				return nil, fmt.Errorf("a native build cannot COPY %s", rest)
			}
		case "ARG", "FROM", "LABEL", "ENTRYPOINT", "CMD":
		default:
			return nil, fmt.Errorf("a native build has no %s", verb)
		}
	}
	return p, nil
}

var (
	// assignment is NAME=word or NAME="text".
	assignment = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^ *([^ =]+)=(?:"((?:[^"\\]|\\.)*)"|([^ "'\\]*))(?: +|$)`)
	})
	// expansion is an escaped character or ${NAME}.
	expansion = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\\["\\$]|\$\{\w+\}`) })
)

func (p *program) setAll(assignments string) error {
	for rest := assignments; rest != ""; {
		match := assignment().FindStringSubmatch(rest)
		if match == nil {
			return fmt.Errorf("a native build cannot read ENV %s", assignments)
		}
		p.set(match[1] + "=" + expansion().ReplaceAllStringFunc(match[2]+match[3], func(found string) string {
			if found[0] == '\\' {
				return found[1:]
			}
			return p.lookUp(found[2 : len(found)-1])
		}))
		rest = rest[len(match[0]):]
	}
	return nil
}

func (p *program) set(variable string) {
	name, _, _ := strings.Cut(variable, "=")
	if i := slices.IndexFunc(p.fixed, named(name)); i >= 0 {
		variable = p.fixed[i]
	}
	p.config.Env = append(slices.DeleteFunc(p.config.Env, named(name)), variable)
}

func (p *program) lookUp(name string) string {
	if i := slices.IndexFunc(p.config.Env, named(name)); i >= 0 {
		return p.config.Env[i][len(name)+1:]
	}
	return ""
}

func named(name string) func(variable string) bool {
	return func(variable string) bool { return strings.HasPrefix(variable, name+"=") }
}
