package preset

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// inertStep is an instruction whose text cannot leave its place. A variable may expand only at the start of a value.
var inertStep = regexp.MustCompile(`^(ENV (PATH="\$\{PATH\}|A13N_ENVD_\w+="\$\{\w+\}|\w+=")([^"\\$\r]|\\["\\$])*"|COPY [\w-]+ \S+|RUN \[.*\])$`)

func FuzzAPresetsTextStaysText(f *testing.F) {
	f.Add(sample)
	f.Add("path = ['/a\"$b\\']\nenv.A = \"`\\\\${x} \\t#\"\n")
	f.Fuzz(func(t *testing.T, text string) {
		parsed, err := parse([]byte(text))
		if err != nil {
			return
		}
		if utf8.ValidString(text) && !strings.ContainsAny(text, "\r\uFEFF") {
			windows, err := parse([]byte("\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")))
			require.NoError(t, err)
			require.Equal(t, parsed, windows)
		}
		made := (&Preset{files: []*file{parsed}}).recipe()
		if made == nil {
			return
		}
		steps := strings.Split(string(made["Dockerfile"]), "\n")
		for _, step := range steps[3 : len(steps)-2] {
			require.Regexp(t, inertStep, step)
			if list, ok := strings.CutPrefix(step, "RUN "); ok {
				var argv []string
				require.NoError(t, json.Unmarshal([]byte(list), &argv), "Docker would hand it to a shell")
				if argv[2] == "packages" {
					require.Equal(t, parsed.Packages, argv[3:])
				}
			} else if setting, ok := strings.CutPrefix(step, "ENV "); ok {
				name, _, _ := strings.Cut(setting, "=")
				_, asked := parsed.Env[name]
				require.True(t, asked || name == "PATH" || name == "A13N_ENVD_PUBLIC_VARIABLES", step)
			}
		}
	})
}
