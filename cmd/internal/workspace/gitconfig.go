package workspace

import (
	"bytes"
	"cmp"
	"os"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
)

// maxGitFileBytes bounds a configuration or a reflog that is read into memory.
const maxGitFileBytes = 64 << 20

// A gitConfig is a Git configuration file that can be edited with every other byte kept.
// go-git's encoder cannot do that: it turns a key without a value, which is true, into an empty one, which is false.
type gitConfig []configLine

// A configLine is one line, with those that a backslash joins to it.
type configLine struct {
	text string
	// header is the start of text that opens a section, if any.
	header string
	// key is like "remote.url": in lower case, and without a subsection. It is empty if the line sets nothing.
	key, value string
}

var (
	configHeader  = lazyRegexp(`^\x{feff}?\s*\[([\w.-]+)(?:\s+"(?:[^"\\]|\\.)*")?\]`)
	configSetting = lazyRegexp(`(?s)^\s*([A-Za-z][\w-]*)[ \t]*(?:=(.*))?`)
)

func parseConfig(content []byte) (config gitConfig) {
	var section string
	for rest := string(content); rest != ""; {
		var line configLine
		first, _, _ := strings.Cut(rest, "\n")
		if match := configHeader().FindStringSubmatch(first); match != nil {
			line.header = match[0]
			section, _, _ = strings.Cut(strings.ToLower(match[1]), ".")
		}
		end := len(first)
		if match := configSetting().FindStringSubmatchIndex(first[len(line.header):]); match != nil {
			line.key, line.value = section+"."+strings.ToLower(first[len(line.header):][match[2]:match[3]]), "true"
			if match[4] >= 0 {
				start := len(line.header) + match[4]
				line.value, end = parseValue(rest[start:])
				end += start
			}
		}
		end = min(end+1, len(rest))
		line.text, rest = rest[:end], rest[end:]
		config = append(config, line)
	}
	return config
}

// parseValue reads up to the newline that ends a value, and returns that newline's position.
func parseValue(text string) (value string, end int) {
	var out []byte
	var quoted, comment bool
	kept := 0 // the length of out without the blanks at its end
	for ; end < len(text) && text[end] != '\n'; end++ {
		switch c := text[end]; {
		case comment:
		case c == '"':
			quoted = !quoted
		case !quoted && (c == '#' || c == ';'):
			comment = true
		case !quoted && (c == ' ' || c == '\t' || c == '\r'):
			if len(out) > 0 {
				out = append(out, c)
			}
		case strings.HasPrefix(text[end:], "\\\r\n"):
			end += 2
		case strings.HasPrefix(text[end:], "\\\n"):
			end++
		case c == '\\' && end+1 < len(text):
			end++
			if c = text[end]; strings.IndexByte("ntb", c) >= 0 {
				c = "\n\t\b"[strings.IndexByte("ntb", c)]
			}
			fallthrough
		default:
			out = append(out, c)
			kept = len(out)
		}
	}
	return string(out[:kept]), end
}

// readConfig returns nothing for a file that cannot be read.
func readConfig(path string) gitConfig {
	content, _ := readStart(os.OpenFile, path, maxGitFileBytes)
	return parseConfig(content)
}

// usersConfigs returns the files that Git reads before a repository's own, in its order.
func usersConfigs() []string {
	home, system := hostpath.Home(), cmp.Or(os.Getenv("GIT_CONFIG_SYSTEM"), "/etc/gitconfig")
	if global := os.Getenv("GIT_CONFIG_GLOBAL"); global != "" {
		return []string{system, global}
	}
	return []string{system, cmp.Or(os.Getenv("XDG_CONFIG_HOME"), home+"/.config") + "/git/config", home + "/.gitconfig"}
}

func (c gitConfig) get(key string) string {
	for _, line := range slices.Backward(c) {
		if line.key == key {
			return line.value
		}
	}
	return ""
}

// without returns c less the settings and comments that drop picks.
func (c gitConfig) without(drop func(configLine) bool) (rest gitConfig) {
	for _, line := range c {
		if !drop(line) {
			rest = append(rest, line)
		} else if line.header != "" {
			rest = append(rest, configLine{text: line.header + "\n", header: line.header})
		}
	}
	return rest
}

var configEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

// with returns c with a setting added at its end.
func (c gitConfig) with(section, name, value string) gitConfig {
	text := "\t" + name + ` = "` + configEscapes.Replace(value) + "\"\n"
	if len(c) == 0 || !strings.HasPrefix(c[len(c)-1].key, section+".") {
		text = "[" + section + "]\n" + text
	}
	if len(c) > 0 && !strings.HasSuffix(c[len(c)-1].text, "\n") {
		text = "\n" + text
	}
	return append(slices.Clip(c), configLine{text: text, key: section + "." + name, value: value})
}

func (c gitConfig) bytes() []byte {
	out := bytes.NewBuffer([]byte{})
	for _, line := range c {
		out.WriteString(line.text)
	}
	return out.Bytes()
}
