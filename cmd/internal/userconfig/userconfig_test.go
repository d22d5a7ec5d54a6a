package userconfig

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func load(t *testing.T, text string, variables map[string]string) (Config, error) {
	t.Setenv("XDG_CONFIG_HOME", t.TempDir())
	for _, name := range []string{"ENGINE", "IMAGE", "BUILD_NETWORK"} {
		t.Setenv("A13N_SANDBOX_"+name, variables[name])
	}
	if text != "" {
		require.NoError(t, os.Mkdir(filepath.Dir(Path()), 0o700))
		require.NoError(t, os.WriteFile(Path(), []byte(text), 0o600))
	}
	return Load()
}

func TestVariablesWinOverTheFileAndItOverDefaults(t *testing.T) {
	const fromNotepad = "\uFEFFtrusted = true\r\nengine = 'podman'\r\n\r\nimage = \"mine\" # note\r\nbuild_network = 'host'"
	for _, c := range []struct {
		text      string
		variables map[string]string
		want      Config
	}{
		{"", nil, Config{Image: "a13n-sandbox:local"}},
		{"\n", nil, Config{Image: "a13n-sandbox:local"}},
		{"\xff\xfe" + strings.Join(strings.Split("image='mine'\r\n", ""), "\x00") + "\x00", nil, Config{Image: "mine", PrefersContainers: true}},
		{fromNotepad, nil, Config{Trusted: true, Engine: "podman", Image: "mine", BuildNetwork: "host", PrefersContainers: true}},
		{fromNotepad, map[string]string{"ENGINE": "e", "IMAGE": "i", "BUILD_NETWORK": "n"}, Config{Trusted: true, Engine: "e", Image: "i", BuildNetwork: "n", PrefersContainers: true}},
		{"tools = ['~/sdk', '/opt/zig']", nil, Config{Image: "a13n-sandbox:local", Tools: []string{"~/sdk", "/opt/zig"}}},
	} {
		got, err := load(t, c.text, c.variables)
		require.NoError(t, err)
		require.Equal(t, c.want, got)
	}
}

func TestAMistakeIsNamedAndGrantsNothing(t *testing.T) {
	for text, complaint := range map[string]string{
		"trusted = true\ntrustd = true": `line 2: unknown key "trustd"`,
		"[sandbox]\ntrusted = true":     `unknown key "sandbox"`,
		"\ntrusted = 'yes'":             "line 2: trusted takes true or false",
		"tools = '~/sdk'":               "tools takes a list of paths",
		"tools = ['.venv']":             `".venv" must start with / or ~/`,
		"trusted: true":                 "line 1",
		"trusted =\u00a0true":           "no-break space",
	} {
		got, err := load(t, text, nil)
		require.ErrorContains(t, err, complaint)
		require.ErrorContains(t, err, Path())
		require.Zero(t, got)
	}
}
