//go:build linux

package app

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/mocknet"
	"a13n-sandbox/test/internal/users"
)

const page = "../../cmd/a13n-sandbox/internal/appserver/page"

// helper is an agent that runs each line that it is given, as a tool call. Its installer waits at the gate.
const helper = `description = "Helper"
program = "helper"
[install]
hosts = ["gate.test"]
script = '''
curl -fsS http://gate.test/wait
cat >"$PREFIX/bin/helper" <<'END'
#!/bin/sh
[ "$1" != --version ] || exit 0
while printf 'helper> ' && read -r line; do sh -c "$line"; /run/a13n-envd/step --label "$line"; done
exit 3
END
chmod +x "$PREFIX/bin/helper"
'''
[[keys]]
variable = "HELPER_KEY"
url = "https://model.test"
`

// bash is that of the presets' base image. In place of a build's first step, it prints what must stay text, waits at the gate, and fails.
const bash = `#!/bin/sh
case $1 in */provision) ;; *) exec sh "$@" ;; esac
printf 'Reading <img src=x onerror=alert(1)> \033[31mlists\n'
wget -qO- http://gate.test/wait
echo 'E: no mirror'
exit 100
`

func TestMain(m *testing.M) { users.Main(m) }

// TestInABrowser gives Playwright an ordinary account, and a network that has only the mocks. SANDBOX_TEST_APP has its arguments.
func TestInABrowser(t *testing.T) {
	arguments := strings.Fields(os.Getenv("SANDBOX_TEST_APP"))
	if len(arguments) == 0 {
		t.Skip("needs the page, Node.js and Chromium: run make test-app")
	}
	u := users.New(t, users.Range)
	mocks, err := mocknet.New(harness.Directory(t))
	require.NoError(t, err)
	// Each request for /open lets one for /wait end.
	gate := make(chan struct{}, 1)
	mocks.Web.HandleFunc("gate.test/open", func(http.ResponseWriter, *http.Request) { gate <- struct{}{} })
	mocks.Web.HandleFunc("gate.test/wait", func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-gate:
		case <-r.Context().Done():
		}
	})
	require.NoError(t, mocks.Enter())

	base := imagetest.BusyBox(t, imagetest.File("bin/bash", bash, 0o755))
	u.WriteFile(".config/a13n-sandbox/agents/helper.toml", helper, 0o600)
	u.Env = append(u.Env, append(mocks.Settings(), "A13N_SANDBOX_BASE_IMAGE="+base, "HELPER_KEY=the-value-of-the-key")...)
	account, err := json.Marshal(struct {
		ID   int      `json:"id"`
		Home string   `json:"home"`
		CLI  string   `json:"cli"`
		Env  []string `json:"env"`
	}{u.ID, u.Home, u.CLI, u.Env})
	require.NoError(t, err)

	playwright := exec.Command("node_modules/.bin/playwright", append([]string{"test"}, arguments...)...)
	playwright.Dir, playwright.Env = page, append(os.Environ(), "SANDBOX_TEST_ACCOUNT="+string(account))
	playwright.Stdout, playwright.Stderr = os.Stdout, os.Stderr
	require.NoError(t, playwright.Run())
}
