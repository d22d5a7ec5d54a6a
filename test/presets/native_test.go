//go:build linux

package presets

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/users"
)

// nativeVariable lists the kinds of user that build the presets with no engine: any of root, range and single.
const nativeVariable = "SANDBOX_TEST_NATIVE_PRESETS"

func TestNativePresetsHaveWhatAContainersHave(t *testing.T) {
	if os.Getenv(nativeVariable) == "" {
		t.Skipf("builds each preset again: set %s='root range single'", nativeVariable)
	}
	debian := imagetest.Push(t, imagetest.Registry(t)+"/debian:12", imagetest.DebianImage(t))
	for kind := range strings.FieldsSeq(os.Getenv(nativeVariable)) {
		t.Run(kind, func(t *testing.T) {
			native := users.New(t, users.Kind(kind))
			native.Env = append(native.Env, "A13N_SANDBOX_BASE_IMAGE="+debian)
			for _, variable := range os.Environ() {
				if name, _, _ := strings.Cut(variable, "="); name == "SSL_CERT_FILE" || strings.HasSuffix(strings.ToLower(name), "_proxy") {
					native.Env = append(native.Env, variable)
				}
			}
			run := func(preset string, check func(*testing.T, user)) {
				t.Run(preset, func(t *testing.T) { check(t, user{t: t, native: native}) })
			}
			run("blank", checkBlank)
			run("python", checkPython)
			run("node", checkNode)
			run("claude-code", checkClaudeCode)
		})
	}
}

func checkBlank(t *testing.T, u user) {
	account := "sandbox /home/sandbox"
	if u.native.Kind == users.Single {
		account = "root /root"
	}
	require.Equal(t, account+" /workspace\n0\n256\n1\n", u.create("blank", noNetwork).sh(`echo $(id -un) $HOME $PWD; ls -A; touch file ~/file
sudo id -u; TERM=tmux-256color tput colors; python -c 'print(len("é"))'; git --version >&2; test -s /etc/ssl/certs/ca-certificates.crt`))
}
