//go:build linux

package steer

import (
	"archive/zip"
	"bufio"
	"bytes"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/mocknet"
	"a13n-sandbox/test/internal/users"
)

func TestMain(m *testing.M) { users.Main(m) }

var network struct {
	sync.Once
	*mocknet.Mocks
	err error
}

// newUser returns an ordinary account whose sandboxes reach the mocks, which are all that the tests' network has.
func newUser(t *testing.T) (*users.User, *mocknet.Mocks) {
	t.Helper()
	t.Parallel()
	u := users.New(t, users.Range)
	network.Do(func() {
		var directory string
		if directory, network.err = os.MkdirTemp(filepath.Dir(u.Home), "mocks-"); network.err != nil {
			return
		}
		if network.Mocks, network.err = mocknet.New(directory); network.err == nil {
			stock(t, network.Web)
			network.err = network.Enter()
		}
	})
	require.NoError(t, network.err)
	u.Env = append(u.Env, network.Settings()...)
	return u, network.Mocks
}

// stock offers pip a package, and anyone a download that never ends.
func stock(t *testing.T, web *http.ServeMux) {
	t.Helper()
	const wheelName = "greeting-1.0-py3-none-any.whl"
	var wheel bytes.Buffer
	archive := zip.NewWriter(&wheel)
	require.NoError(t, archive.AddFS(fstest.MapFS{
		"greeting.py":                     {Data: []byte("print('hello')\n")},
		"greeting-1.0.dist-info/METADATA": {Data: []byte("Metadata-Version: 2.1\nName: greeting\nVersion: 1.0\n")},
		"greeting-1.0.dist-info/WHEEL":    {Data: []byte("Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")},
		"greeting-1.0.dist-info/RECORD":   {},
	}))
	require.NoError(t, archive.Close())
	web.HandleFunc("pypi.org/simple/greeting/", func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<!DOCTYPE html><a href="https://files.pythonhosted.org/%s">%[1]s</a>`, wheelName)
	})
	web.HandleFunc("files.pythonhosted.org/"+wheelName, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(wheel.Bytes()) })
	web.HandleFunc("/endless", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "begun")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	})
}

// A running command has its stdout and stderr in one stream.
type running struct {
	t *testing.T
	*exec.Cmd
	lines *bufio.Scanner
}

func start(t *testing.T, u *users.User, args ...string) running {
	t.Helper()
	cmd := u.Command(args...)
	output, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = cmd.Stdout
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return running{t, cmd, bufio.NewScanner(output)}
}

// await returns the next line that has text.
func (r running) await(text string) string {
	r.t.Helper()
	var skipped []string
	for r.lines.Scan() {
		if skipped = append(skipped, r.lines.Text()); strings.Contains(r.lines.Text(), text) {
			return r.lines.Text()
		}
	}
	require.FailNow(r.t, "the command has ended without saying "+text, "%q", skipped)
	return ""
}

func curl(name string, args ...string) []string {
	return append([]string{"exec", name, "--", "curl", "-fsSN"}, args...)
}

// reached returns those of the hosts that say hello.
func reached(u *users.User, name string, hosts ...string) []string {
	return strings.Fields(u.Sh(name, `for host in `+strings.Join(hosts, " ")+`; do curl -fso /dev/null "http://$host/hello/" && echo "$host" || true; done`))
}
