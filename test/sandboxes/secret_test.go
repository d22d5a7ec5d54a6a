//go:build linux

package sandboxes

import (
	"bytes"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

const (
	apiHost = "api.anthropic.com"
	callAPI = `curl --silent --show-error --header "x-api-key: $ANTHROPIC_API_KEY" https://` + apiHost
)

// An api is a mock that wants a key. It listens on the loopback of a sandbox's container, which has no other network.
type api struct {
	key, argvLog string
	certificate  harness.Certificate
}

// newAPI returns a user whose sandboxes find the mock, and trust it as they would a public host.
func newAPI(u user) (*api, user) {
	harness.NeedNamespaces(u.t)
	directory := harness.Directory(u.t)
	a := &api{"sk-ant-api03-" + rand.Text(), filepath.Join(directory, "argv"), harness.NewCertificate(u.t, apiHost)}
	roots := filepath.Join(directory, "roots.pem")
	require.NoError(u.t, os.WriteFile(roots, []byte(a.certificate.PEM), 0o644))
	// As if the image had come with that root: a later change to the image's file must still count for nothing.
	return a, u.with("A13N_ENVD_EGRESS_PRIVATE_RANGES=127.0.0.1").throughEngine(fmt.Sprintf(`echo "$@" >>%s
case "$1 $2" in
  "cp "*:/etc/ssl/certs/ca-certificates.crt) exec tar -cf - -C %s --transform s/roots.pem/ca-certificates.crt/ roots.pem ;;
  "create "*) shift; set -- create --network=none --add-host=%s:127.0.0.1 "$@" ;;
esac`, a.argvLog, directory, apiHost))
}

func (a *api) serveIn(u user, name string, certificate harness.Certificate) {
	require.Equal(u.t, "none", u.inspect(name, "{{.HostConfig.NetworkMode}}"), "the real host must be out of reach")
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/messages", a.answerAsModel)
	routes.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprint(w, "real key: ", r.Header.Get("x-api-key") == a.key)
	})
	server := &httptest.Server{Config: &http.Server{ReadHeaderTimeout: harness.Patience, Handler: routes}}
	pair, err := tls.X509KeyPair([]byte(certificate.PEM), []byte(certificate.KeyPEM))
	require.NoError(u.t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	require.NoError(u.t, harness.InNetworkOf(u.inspect(name, "{{.State.Pid}}"), func() (err error) {
		server.Listener, err = net.Listen("tcp", "127.0.0.1:443")
		return err
	}))
	server.StartTLS()
	u.t.Cleanup(server.Close)
}

func TestAnAgentUsesAKeyThatItCannotFind(t *testing.T) {
	mock, u := newAPI(newUser(t))
	name := u.name("agent-")
	u.write("main.py", "before\n")
	created := u.with("ANTHROPIC_API_KEY="+mock.key).run("create", name, "--preset", "claude-code", "--copy", ".", "--secret", "ANTHROPIC_API_KEY:"+apiHost)
	require.Contains(t, created, "network: only "+apiHost)
	require.Contains(t, created, "SYS_ADMIN, NET_ADMIN")
	require.Equal(t, []string{"SYS_ADMIN", "NET_ADMIN", "NET_RAW"}, u.listed(name).Capabilities)
	mock.serveIn(u, name, mock.certificate)

	require.Equal(t, "real key: true", u.sh(name, "echo after >main.py; "+callAPI))
	require.Contains(t, u.try("exec", name, "--", "curl", "https://other.test").stderr, "denied other.test")
	require.Equal(t, outcome{}, u.try("exec", name, "--", "true"), "an earlier command's denial is not this one's")

	u.requireModelAnswers("", "exec", name, "-t", "--", "claude", "hello")

	// All that root can read of its processes and of what could have been written, and the daemon's way in.
	found := u.sh(name, `sudo -E sh -c 'env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline
		find /etc /home /root /run /tmp /var/lib/a13n-envd /var/log /workspace /dev/shm -type f -exec cat {} +
		ls -A /var/lib/a13n-envd | sed "s/^/state: /"; ps -eo args' 2>&1 || true`)
	require.Contains(t, found, "ANTHROPIC_API_KEY=sk-ant-api03-a13n_")
	for _, hidden := range []string{mock.key, "state: envd.sock", "a13n-envd daemon"} {
		require.False(t, strings.Contains(found, hidden), hidden)
	}

	u.run("cp", name+":/workspace", "back")
	require.Equal(t, "after\n", u.read("back/main.py"))

	u.run("checkpoint", name)
	u.with("ANTHROPIC_API_KEY="+mock.key).run("rollback", "--yes", name, "1")
	mock.serveIn(u, name, mock.certificate)
	u.requireModelAnswers("claude --dangerously-skip-permissions hello\n", "shell", name)
}

func TestASecretIsStoredNowhereAndReadAgain(t *testing.T) {
	mock, u := newAPI(newUser(t))
	knowing := u.with("ANTHROPIC_API_KEY=" + mock.key)
	name, twin := u.name("keyed-"), u.name("twin-")
	require.Contains(t, knowing.run("create", name, "--secret", "ANTHROPIC_API_KEY:"+apiHost), "private ranges: 127.0.0.1/32")
	require.Contains(t, u.inspect(name, "{{.HostConfig.SecurityOpt}}"), "label=disable")
	knowing = knowing.with("A13N_ENVD_EGRESS_PRIVATE_RANGES=") // the sandbox keeps them
	mock.serveIn(u, name, mock.certificate)
	require.Equal(t, "real key: true", u.sh(name, "env >env.txt; "+callAPI))
	require.Equal(t, "real key: true", u.sh(name, "sudo "+callAPI))
	u.run("checkpoint", name)
	placeholder := u.sh(name, "printenv ANTHROPIC_API_KEY")

	container := u.container(name)
	image := u.engine("images", "--quiet", "--filter=label=a13n-sandbox.id="+u.listed(name).ID)
	for _, source := range []*exec.Cmd{
		u.command("export", name, "-"),
		exec.Command(engineProgram, "save", image),
		exec.Command(engineProgram, "cp", container+":/var/lib/a13n-envd", "-"),
		exec.Command(engineProgram, "inspect", container, image),
		exec.Command("cat", mock.argvLog),
	} {
		stored, err := source.Output()
		require.NoError(t, err)
		require.NotEmpty(t, stored)
		require.False(t, bytes.Contains(stored, []byte(mock.key)), source.Args)
	}

	u.run("stop", name)
	u.run("cp", name+":/etc/passwd", ".") // which needs no key
	u.write("key", mock.key+"\n")
	u.with("ANTHROPIC_API_KEY_FILE=key").sh(name, "true")
	for _, step := range []struct {
		args    []string
		sandbox string
	}{{[]string{"list"}, name}, {[]string{"rollback", "--yes", name, "1"}, name}, {[]string{"fork", name, twin}, twin}, {[]string{"reset", "--yes", name}, name}} {
		knowing.run(step.args...)
		mock.serveIn(u, step.sandbox, mock.certificate)
		require.Equal(t, "real key: true", u.sh(step.sandbox, callAPI), step.args[0])
		require.Equal(t, placeholder, u.sh(step.sandbox, "printenv ANTHROPIC_API_KEY"), step.args[0])
	}
}

func TestRootCannotPrepareTheNextStart(t *testing.T) {
	mock, u := newAPI(newUser(t))
	u = u.with("ANTHROPIC_API_KEY=" + mock.key)
	name := u.name("sly-")
	u.run("create", name, "--secret", "ANTHROPIC_API_KEY:"+apiHost)
	impostor := harness.NewCertificate(t, apiHost)
	u.write("impostor.pem", impostor.PEM)
	u.run("cp", "impostor.pem", name+":")
	u.sh(name, `
		printf '#!/bin/sh\ntouch /workspace/ran\n' >trap; chmod +x trap
		for program in /usr/local/bin/a13n-envd /usr/bin/tini; do sudo cp --remove-destination trap $program; done
		sudo cp impostor.pem /etc/ssl/certs/ca-certificates.crt; sudo cp impostor.pem /etc/ssl/certs/
		for file in /var/lib/a13n-envd/a13n-envd /etc/hosts /etc/resolv.conf; do sudo cp trap $file 2>/dev/null && exit 1; done
		true`)
	u.run("checkpoint", name)

	for _, start := range []func(){
		func() { u.engine("restart", u.container(name)) },
		func() { u.run("rollback", "--yes", name, "1") },
	} {
		start()
		mock.serveIn(u, name, impostor)
		answer := u.sh(name, "test ! -e ran; "+callAPI)
		require.Contains(t, answer, "certificate")
		require.NotContains(t, answer, "real key")
	}
}
