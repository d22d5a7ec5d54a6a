package agent

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
)

// asNewUser leaves the test an empty home, and only these variables of those that a profile reads.
func asNewUser(t *testing.T, variables ...string) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if name != "TMPDIR" {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", t.TempDir())
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
}

func load(t *testing.T, name string) *Profile {
	t.Helper()
	p, err := Load(name)
	require.NoError(t, err)
	return p
}

func writeProfile(t *testing.T, name, text string) {
	t.Helper()
	require.NoError(t, os.MkdirAll(Directory(), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(Directory(), name+".toml"), []byte(text), 0o600))
}

func TestBuiltInProfilesAreSound(t *testing.T) {
	asNewUser(t)
	require.Equal(t, []string{"antigravity", "claude", "codex", "copilot", "gemini", "goose", "opencode", "pi"}, Names())
	for _, name := range Names() {
		p := load(t, name)
		require.NoError(t, p.check(), name)
		written := slices.Clone(p.Brings)
		for _, file := range p.Files {
			written = append(written, file.Path)
		}
		for _, path := range written {
			isState := slices.ContainsFunc(p.State, func(state string) bool { return strings.HasPrefix(path+"/", state+"/") })
			require.True(t, isState, "an undo would take %s from %s", path, name)
		}
	}
	_, err := Load("../profiles/claude")
	require.ErrorIs(t, err, ErrUnknown)
}

func TestFlagsGoWhereTheAgentTakesThem(t *testing.T) {
	p := Profile{Flags: []string{"--yes", "--mode", "fast"}, Subcommands: map[string][]string{"exec": {"--no-git"}, "exec resume": {"--last"}, "mcp": {}}}
	for given, want := range map[string]string{
		"":                    "--yes --mode fast",
		"-p hello":            "--yes --mode fast -p hello",
		"--yes --mode slow":   "--mode fast --yes --mode slow",
		"exec fix":            "exec --no-git fix",
		"-m big exec mcp":     "-m big exec --no-git mcp",
		"exec --no-git fix":   "exec --no-git fix",
		"exec resume go":      "exec resume --last go",
		"mcp list":            "mcp list",
		"-- exec --yes twice": "--yes --mode fast -- exec --yes twice",
	} {
		require.Equal(t, want, strings.Join(p.arguments(strings.Fields(given)), " "), given)
	}
}

func TestOnlyTheHostsOfTheKeysInUseAreReached(t *testing.T) {
	for _, c := range []struct{ agent, variables, secrets string }{
		{"pi", "OPENAI_API_KEY=k GROQ_API_KEY_FILE=/f", "OPENAI_API_KEY:api.openai.com GROQ_API_KEY:api.groq.com"},
		{"claude", "CLAUDE_CODE_OAUTH_TOKEN=k ANTHROPIC_API_KEY=k CLAUDE_CODE_USE_VERTEX=0", "ANTHROPIC_API_KEY:api.anthropic.com"},
		{"claude", "ANTHROPIC_API_KEY=k ANTHROPIC_BASE_URL=https://Proxy.test:8443/a/", "ANTHROPIC_API_KEY:proxy.test:8443"},
		{"copilot", "COPILOT_GITHUB_TOKEN=k", "COPILOT_GITHUB_TOKEN:api.github.com,*.githubcopilot.com"},
	} {
		asNewUser(t, strings.Fields(c.variables)...)
		a, err := load(t, c.agent).Choose()
		require.NoError(t, err)
		var spec sandbox.Spec
		require.NoError(t, a.AddTo(&spec))
		var secrets []string
		for _, secret := range spec.Secrets {
			secrets = append(secrets, secret.Name+":"+strings.Join(secret.Hosts, ","))
		}
		require.Equal(t, c.secrets, strings.Join(secrets, " "))
		require.Empty(t, spec.AllowHosts)
	}
}

func TestWhatCannotBeHonouredIsRefused(t *testing.T) {
	for _, c := range []struct{ agent, variables, why string }{
		{"codex", "", "set CODEX_API_KEY or OPENAI_API_KEY"},
		{"copilot", "GH_TOKEN=k", "COPILOT_GITHUB_TOKEN"},
		{"copilot", "COPILOT_PROVIDER_API_KEY=k", "COPILOT_PROVIDER_BASE_URL must say"},
		{"copilot", "COPILOT_GITHUB_TOKEN=k COPILOT_PROVIDER_BASE_URL=https://a.test", "set COPILOT_PROVIDER_API_KEY, or unset"},
		{"claude", "ANTHROPIC_API_KEY=k CLAUDE_CODE_USE_BEDROCK=1", "CLAUDE_CODE_USE_BEDROCK is set"},
		{"claude", "ANTHROPIC_API_KEY=k ANTHROPIC_BASE_URL=http://a.test", "ANTHROPIC_BASE_URL: the URL must start with https://"},
		{"claude", "ANTHROPIC_API_KEY=k ANTHROPIC_BASE_URL=https://me:hunter2@a.test", "no login"},
		{"claude", "ANTHROPIC_API_KEY=k ANTHROPIC_BASE_URL=https://localhost:4000", "other than localhost"},
	} {
		asNewUser(t, strings.Fields(c.variables)...)
		_, err := load(t, c.agent).Choose()
		require.ErrorContains(t, err, c.why)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestLoginTakesOnlyAToken(t *testing.T) {
	asNewUser(t)
	p := load(t, "claude")
	for given, why := range map[string]string{
		"\t\n": "no token", "sk-ant-oat01-a\nb": "one line", "sk-ant-api03-a": "starts with sk-ant-oat", strings.Repeat("a", maxTokenBytes+1): "at most",
	} {
		_, err := p.Login(strings.NewReader(given))
		require.ErrorContains(t, err, why)
	}
	_, err := p.Choose()
	require.ErrorIs(t, err, ErrNoKey)

	path, err := p.Login(strings.NewReader("\ufeffsk-ant-oat01-a\r\n"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, []byte(`{"format": 2}`), 0o600))
	_, err = p.Choose()
	require.ErrorContains(t, err, "takes a later a13n-sandbox")
}

func TestAProfileExtendsABuiltInOne(t *testing.T) {
	asNewUser(t)
	builtIn := load(t, "claude")
	writeProfile(t, "work", `extends = "claude"
flags = ["--verbose"]
env.EXTRA = "1"
keys = [{ variable = "WORK_KEY", url = "https://llm.test" }]
files = [{ path = "~/.claude/settings.json", set = '{"model": "big"}' }]`)
	p := load(t, "work")
	require.Equal(t, []string{"--verbose"}, p.Flags)
	require.Equal(t, []Key{{Variable: "WORK_KEY", URL: "https://llm.test"}}, p.Keys)
	require.Equal(t, builtIn.Files, p.Files[:len(p.Files)-1])
	require.Len(t, p.Env, len(builtIn.Env)+1)
	require.Equal(t, builtIn.Install, p.Install)
}

func TestAProfilesMistakesAreNamed(t *testing.T) {
	asNewUser(t)
	for text, why := range map[string]string{
		"":                                                        "empty",
		"flags = []":                                              "program:",
		"program = 'a --b'":                                       "its arguments in flags",
		"extends = 'mine'":                                        "no built-in profile",
		"program = 'a'\nhost = []":                                `line 2: unknown key "host"`,
		"program = 'a'\nnode = 22":                                "node takes a version in quotes",
		"program = 'a'\nhosts = ['http://a']":                     "hosts:",
		"program = 'a'\nbrings = ['~/']":                          "below ~/",
		"program = 'a'\nbrings = ['~/../x']":                      "below ~/",
		"program = 'a'\nbrings = ['~x/y']":                        "below ~/",
		"program = 'a'\nstate = ['.a']":                           "below / or ~/",
		"program = 'a'\nkeys = [{variable = 'K'}]":                "K: it needs a url",
		"extends = 'claude'\npassed = ['ANTHROPIC_API_KEY']":      "must stay outside",
		"program = 'a'\nfiles = [{path = '~/a.json', set = '{'}]": "~/a.json: set:",
		"program = 'a'\nfiles = [{path = '~/a.ini', set = '{}'}]": "only a .json or .toml",
	} {
		writeProfile(t, "mine", text)
		_, err := Load("mine")
		require.ErrorContains(t, err, "mine.toml: ", text)
		require.ErrorContains(t, err, why, text)
	}
}

func TestMergingKeepsWhatTheAgentHasWritten(t *testing.T) {
	f := File{Path: "a.json", Set: `{"done": true, "in": {"list": [{"b": 1}]}}`, Defaults: `{"theme": "dark", "new": 1}`}
	merged, err := f.appliedTo([]byte(`{"done": false, "theme": "light", "id": 12345678901234567890, "in": {"list": ["a"], "x": null}} // mine`))
	require.NoError(t, err)
	require.JSONEq(t, `{"done": true, "theme": "light", "new": 1, "id": 12345678901234567890, "in": {"list": ["a", {"b": 1}], "x": null}}`, string(merged))
	require.Contains(t, string(merged), "12345678901234567890")

	for _, c := range []struct {
		File
		old string
	}{
		{f, string(merged) + " // as the agent left it"},
		{File{Path: "a.toml", Set: `p."/w".trust = "yes"`}, "# mine\n[p.'/w']\ntrust = 'yes'\n"},
		{File{Path: "a.yaml", Initial: "a: 1"}, "b: 2"},
	} {
		again, err := c.appliedTo([]byte(c.old))
		require.NoError(t, err)
		require.Equal(t, c.old, string(again))
	}
	for _, damaged := range []string{"null", "[]", `{"a":`} {
		_, err = f.appliedTo([]byte(damaged))
		require.Error(t, err, damaged)
	}
}
