package preset

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// inertStep is an instruction whose text cannot leave its place, or expand any variable but PATH.
var inertStep = regexp.MustCompile(`^(ENV (PATH="\$PATH:|\w+=")([^"\\$\r]|\\["\\$])*"|COPY script-1 \S+|RUN (\[.*\]))$`)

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
		steps, variables := strings.Split(string(made["Dockerfile"]), "\n"), 0
		for _, step := range steps[3 : len(steps)-2] {
			require.Regexp(t, inertStep, step)
			if list, ok := strings.CutPrefix(step, "RUN "); ok {
				var argv []string
				require.NoError(t, json.Unmarshal([]byte(list), &argv), "Docker would hand it to a shell")
				if argv[2] == "packages" {
					require.Equal(t, parsed.Packages, argv[3:])
				}
			} else if strings.HasPrefix(step, "ENV ") {
				variables++
			}
		}
		require.Equal(t, len(parsed.Env)+min(len(parsed.Path), 1), variables)
	})
}
