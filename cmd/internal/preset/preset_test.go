package preset

import (
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"a13n-sandbox/cmd/internal/envd"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const sample = `description = "Tools für Go"
packages = ["golang", "g++", "libc6:amd64", "make=4.3-4.1"]
path = ["/opt/go/bin"]
script = '''
echo one
echo two
'''

[env]
GOFLAGS = "-mod=mod"
`

func save(t *testing.T, directory, name, text string) string {
	t.Helper()
	path := filepath.Join(directory, name)
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func load(t *testing.T, text string) *Preset {
	t.Helper()
	p, err := Load(save(t, t.TempDir(), "mine.toml", text))
	require.NoError(t, err)
	return p
}

func TestEveryBuiltInLoads(t *testing.T) {
	require.Equal(t, []string{"base", "blank", "claude-code", "code-interpreter-v1", "node", "python", "swift"}, Names())
	for _, name := range Names() {
		p, err := Load(name)
		require.NoError(t, err)
		require.Equal(t, name, p.Ref())
		require.NotEmpty(t, p.Description())
		require.Equal(t, name == "blank", p.recipe() == nil, name)
	}
}

func TestAFileIsKnownByItsAbsolutePath(t *testing.T) {
	directory := t.TempDir()
	t.Chdir(directory)
	path := save(t, directory, "python", `description = "mine"`)

	p, err := Load("./python")
	require.NoError(t, err)
	require.Equal(t, path, p.Ref())
	require.Equal(t, "mine", p.Description())

	p, err = Load("python")
	require.NoError(t, err)
	require.Equal(t, "python", p.Ref(), "a project's file must not pass for a built-in preset")
}

func TestAnUnknownNameListsTheChoices(t *testing.T) {
	for _, ref := range []string{"pyhton", ""} {
		_, err := Load(ref)
		require.ErrorContains(t, err, "one of base, blank, claude-code, code-interpreter-v1, node, python, swift")
	}
}

func TestFilesAsEditorsSaveThem(t *testing.T) {
	crlf := strings.ReplaceAll(sample, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for _, text := range []string{crlf, "\ufeff" + sample, utf16, strings.TrimSpace(sample)} {
		p := load(t, text)
		require.Equal(t, "Tools für Go", p.Description())
		require.Equal(t, "echo one\necho two\n", string(p.recipe()["script-1"]))
		require.Equal(t, load(t, sample).recipe(), p.recipe())
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for text, want := range map[string]string{
		"\nnetwork = 'host'":                      `line 2: unknown key "network": a preset has only description, env,`,
		"":                                        "the file is empty",
		"script =\u00a0'true'":                    "no-break space",
		"trusted = true":                          `unknown key "trusted"`,
		"entrypoint = ['sh']":                     `unknown key "entrypoint"`,
		"[[mounts]]\nsource = '/'":                `unknown key "mounts"`,
		"packages = 'gcc'":                        "line 1: packages takes a list of strings",
		"script = ['true']":                       "line 1: script takes a string",
		"[env]\nDEBUG = 1":                        "line 2: env takes a table of quoted strings",
		"\n\nscript = 'open":                      "line 3: ",
		"packages = ['gcc make']":                 `"gcc make" is not the name of one Debian package`,
		"packages = ['--purge']":                  `"--purge" is not`,
		"packages = ['sudo-']":                    `"sudo-" is not`,
		`packages = ['a"]']`:                      `"a\"]" is not`,
		"path = ['bin']":                          `"bin" is not one absolute directory`,
		"path = ['/a:/b']":                        `"/a:/b" is not one absolute directory`,
		`path = ["/a\nUSER 1"]`:                   "is not one absolute directory",
		`description = "\u001b[2J"`:               "description must be one line",
		"env.A13N_ENVD_ALLOW_SUDO = 'true'":       `"A13N_ENVD_ALLOW_SUDO" configures the daemon`,
		"env.eip_token = 'x'":                     `"eip_token" configures the daemon`,
		"env.PATH = '/opt/bin:$PATH'":             "add to it with path =",
		"env.'A B' = 'x'":                         `"A B" is not a variable's name`,
		`env.A = "x\nENTRYPOINT sh"`:              `"A" must be one line`,
		"[env]\nA = 'x'\nscript = 'true'":         `"script" belongs above the line [env]`,
		"env.INDEX = 'https://me:hunter2@x.test'": `"INDEX" has a password in a URL`,
		"include = ['mine.toml']":                 "includes itself",
		"include = ['absent.toml']":               `absent.toml": no such file`,
		strings.Repeat("#", maxFileSize+1):        "larger than 1 MiB",
	} {
		path := save(t, t.TempDir(), "mine.toml", text)
		_, err := Load(path)
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, filepath.Dir(path))
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestIncludedPresetsComeFirstAndOnce(t *testing.T) {
	directory := t.TempDir()
	shared := save(t, directory, "shared.toml", "include = ['node']\nenv = {A = 'shared', B = 'shared'}")
	own := save(t, directory, "own.toml", "include = ['shared.toml', 'claude-code']\nenv.A = 'own'")
	p, err := Load(own)
	require.NoError(t, err)

	var order []string
	for _, f := range p.files {
		order = append(order, f.ref)
	}
	require.Equal(t, []string{"node", shared, "claude-code", own}, order)
	require.Subset(t, p.env(), map[string]string{"A": "own", "B": "shared", "NPM_CONFIG_PREFIX": "/opt/npm"})
}

func TestTheImageFollowsTheBaseAndWhatIsInstalled(t *testing.T) {
	image := func(text string) string { return load(t, text).recipe().image("base") }
	want := image(sample)
	require.Equal(t, want, image("# A comment.\n"+strings.Replace(sample, "Tools", "Things", 1)))
	require.NotEqual(t, want, load(t, sample).recipe().image("another base"))
	for _, word := range []string{"golang", "/opt/go", "echo two", "GOFLAGS", "-mod=mod"} {
		require.NotEqual(t, want, image(strings.Replace(sample, word, word+"x", 1)), word)
	}
}

func TestAProxyIsPassedByNameAlone(t *testing.T) {
	t.Setenv("https_proxy", "http://me:hunter2@proxy.test")
	args := buildArguments(Options{Base: "base"}, "image", "/context")
	require.Contains(t, args, "--build-arg=https_proxy")
	require.NotContains(t, strings.Join(args, " "), "hunter2")
}

func TestOnlyCertificatesEnterTheBuild(t *testing.T) {
	block := func(kind string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: []byte(kind)}))
	}
	t.Setenv("SSL_CERT_FILE", save(t, t.TempDir(), "both.pem", block("PRIVATE KEY")+block("CERTIFICATE")))
	got, err := envd.ChosenRoots()
	require.NoError(t, err)
	require.Equal(t, block("CERTIFICATE"), string(got))

	t.Setenv("SSL_CERT_FILE", save(t, t.TempDir(), "key.pem", block("PRIVATE KEY")))
	_, err = envd.ChosenRoots()
	require.ErrorContains(t, err, "holds no PEM certificate")
}

func TestNoFileIsReadBeforeItIsVetted(t *testing.T) {
	directory := t.TempDir()
	inner := save(t, directory, "inner.toml", "not TOML")
	outer := save(t, directory, "outer.toml", `include = ["python", "inner.toml"]`)
	var vetted []string
	_, err := LoadVetted(outer, func(path string) error {
		if vetted = append(vetted, path); path == inner {
			return os.ErrPermission
		}
		return nil
	})
	require.ErrorIs(t, err, os.ErrPermission)
	require.Equal(t, []string{outer, inner}, vetted)
}
