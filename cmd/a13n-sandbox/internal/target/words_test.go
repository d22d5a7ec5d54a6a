package target

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestWordsAreSplitAsTheShellSplitsThem(t *testing.T) {
	pieces := []string{"a", "é", "-", " ", "\t", `'`, `"`, `\`, `\$`, `'$|'`, `";"`, `''`, "\\\n"}
	rapid.Check(t, func(t *rapid.T) {
		command := "first " + strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 8).Draw(t, "pieces"), "")
		words, err := splitWords(command)
		if err != nil {
			t.Skip(err)
		}
		printed, err := exec.Command("/bin/sh", "-c", `printf '%s\0' `+command).Output()
		require.NoError(t, err)
		require.Equal(t, string(printed), strings.Join(words, "\x00")+"\x00")
	})
}

func TestWhatNeedsAShellIsRefused(t *testing.T) {
	for command, cause := range map[string]string{
		"docker run -v $PWD:/w":   "'$'",
		`docker run -v "$PWD":/w`: "'$'",
		"envd 2>log":              "'>'",
		"a | b":                   "'|'",
		"a\nb":                    `'\n'`,
		"~/bin/envd":              "'~'",
		"ssh 'host":               "never closed",
		`envd \`:                  "backslash",
		" \t":                     "empty",
	} {
		_, err := splitWords(command)
		require.ErrorContains(t, err, cause, command)
	}
}
