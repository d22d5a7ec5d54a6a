package preset

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"a13n-sandbox/image/presets"
)

const (
	// stage is where the build's own files lie in the image until its last step.
	stage           = "/var/tmp/a13n-preset/"
	authoritiesFile = "authorities.pem"
)

// A recipe is the files of a build, by name. It depends on nothing but a preset's content.
type recipe map[string][]byte

// recipe returns nil if p adds nothing to the base.
func (p *Preset) recipe() recipe {
	r := recipe{"provision": presets.Provision}
	// Packages come first, so that presets which include the same one share its layer.
	steps := slices.Concat(p.packageSteps(), p.pathSteps(r), p.variableSteps(), p.scriptSteps(r))
	if len(steps) == 0 {
		return nil
	}
	r["Dockerfile"] = []byte(strings.Join(slices.Concat(
		[]string{"ARG BASE=scratch", "FROM ${BASE}", "COPY provision " + authoritiesFile + " " + stage},
		steps,
		[]string{"RUN rm -r " + stage, ""},
	), "\n"))
	return r
}

func (p *Preset) packageSteps() (steps []string) {
	for _, f := range p.files {
		if len(f.Packages) > 0 {
			steps = append(steps, provision("packages", f.Packages...))
		}
	}
	return steps
}

// pathSteps add to the end of PATH: the account may write these directories, and root finds the daemon by the same PATH.
func (p *Preset) pathSteps(r recipe) []string {
	var added string
	for _, f := range p.files {
		for _, directory := range f.Path {
			added += ":" + directory
		}
	}
	if added == "" {
		return nil
	}
	// A login shell starts from a PATH of its own.
	r["profile"] = fmt.Appendf(nil, "PATH=$PATH'%s'\n", strings.ReplaceAll(added, `'`, `'\''`))
	return []string{
		fmt.Sprintf(`ENV PATH="${PATH}%s"`, literal.Replace(added)),
		"COPY profile " + stage,
		provision("profile", stage+"profile"),
	}
}

func (p *Preset) variableSteps() (steps []string) {
	env := p.env()
	if len(env) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(env))
	for _, name := range names {
		steps = append(steps, fmt.Sprintf(`ENV %s="%s"`, name, literal.Replace(env[name])))
	}
	// Under a network policy, commands inherit only the variables that are named here.
	return append(steps, fmt.Sprintf(`ENV %s="${%[1]s} %s"`, "A13N_ENVD_PUBLIC_VARIABLES", strings.Join(names, " ")))
}

func (p *Preset) scriptSteps(r recipe) (steps []string) {
	for i, f := range p.files {
		if strings.TrimSpace(f.Script) != "" {
			name := fmt.Sprintf("script-%d", i+1)
			r[name] = []byte(f.Script)
			if program, err := presets.Programs.ReadFile(f.ref + ".py"); err == nil {
				r[name+".py"] = program
				steps = append(steps, "COPY "+name+".py "+stage)
			}
			steps = append(steps, "COPY "+name+" "+stage, provision("script", stage+name))
		}
	}
	return steps
}

// literal escapes what a Dockerfile would interpret between double quotes.
var literal = strings.NewReplacer(`\`, `\\`, `"`, `\"`, `$`, `\$`)

// provision returns a step that no shell parses. No argument has a character that JSON escapes.
func provision(verb string, args ...string) string {
	return fmt.Sprintf(`RUN ["bash", "%sprovision", "%s", "%s"]`, stage, verb, strings.Join(args, `", "`))
}

// image names what r makes of a base.
func (r recipe) image(baseID string) string {
	hash := sha256.New()
	fmt.Fprintln(hash, baseID)
	for _, name := range slices.Sorted(maps.Keys(r)) {
		fmt.Fprintf(hash, "%s %q\n", name, r[name])
	}
	return fmt.Sprintf("a13n-sandbox-preset:%x", hash.Sum(nil)[:10])
}
