package packaging

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/client"
	"a13n-sandbox/test/internal/harness"
)

const unit = "a13n-envd-connect.service"

func baseImage(t *testing.T) string {
	if exec.Command("docker", "version").Run() != nil {
		harness.Lacks(t, "Docker")
	}
	return cmp.Or(os.Getenv("BASE_IMAGE"), "debian:bookworm-slim")
}

// A container has no network, and goes with its test.
type container struct {
	t  *testing.T
	id string
}

func startContainer(t *testing.T, arguments ...string) container {
	id := output(t, exec.Command("docker", append([]string{"run", "--detach", "--network=none"}, arguments...)...))
	t.Cleanup(func() { output(t, exec.Command("docker", "rm", "--force", "--volumes", id)) })
	return container{t, id}
}

func (c container) command(text string) *exec.Cmd {
	return exec.Command("docker", "exec", c.id, "bash", "-ec", text)
}

func (c container) run(text string) string {
	c.t.Helper()
	return output(c.t, c.command(text))
}

func (c container) install(deb string) {
	output(c.t, exec.Command("docker", "cp", deb, c.id+":/package.deb"))
	c.run("dpkg --install /package.deb")
}

// listen returns a listener on the container's own loopback.
func (c container) listen() net.Listener {
	pid := output(c.t, exec.Command("docker", "inspect", "--format={{.State.Pid}}", c.id))
	namespace, err := os.Open("/proc/" + pid + "/ns/net")
	require.NoError(c.t, err)
	defer namespace.Close()
	var listener net.Listener
	done := make(chan struct{})
	go func() {
		defer close(done)
		runtime.LockOSThread() // never unlocked: the thread ends with the goroutine
		if err = unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err == nil {
			listener, err = net.Listen("tcp4", "127.0.0.1:0")
		}
	}()
	<-done
	require.NoError(c.t, err)
	return listener
}

func testPackage(t *testing.T, deb string) {
	c := startContainer(t, baseImage(t), "sleep", "600")
	c.install(deb)
	require.Equal(t, "a13n-sandbox "+version, c.run("a13n-sandbox --version"))
	require.Equal(t, "a13n-sandbox /var/lib/a13n-sandbox",
		c.run(`runuser --login a13n-sandbox --command 'a13n-sandbox exec --local -- sh -c "echo \$(whoami) \$(pwd)"'`))
	require.Empty(t, c.run(`dpkg --listfiles a13n-sandbox | xargs -I{} find {} -maxdepth 0 ! -type l '(' ! -user root -o -perm /022 ')' 2>/dev/null || true`))

	c.run("echo '# mine' >>/etc/a13n-envd/connect.env")
	c.install(deb)
	require.Equal(t, "# mine", c.run("tail -n 1 /etc/a13n-envd/connect.env"), "an upgrade keeps the settings")
	c.run("dpkg --purge a13n-sandbox")
	require.Equal(t, "/var/lib/a13n-sandbox", c.run("find /usr /lib/ /etc /var/lib -name '*a13n*'"))
}

// machineImage builds one that has systemd, logins, AppArmor's parser and the shells.
func machineImage(t *testing.T) string {
	const image = "a13n-sandbox-test-systemd"
	output(t, exec.Command("docker", slices.Concat([]string{"build"}, strings.Fields(os.Getenv("DOCKER_BUILD_FLAGS")),
		[]string{"--build-arg=BASE_IMAGE=" + baseImage(t), "--tag=" + image, "testdata"})...))
	return image
}

// bootSystemd starts a container with systemd as its init, which needs SYS_ADMIN to mount the cgroups of its own namespace.
func bootSystemd(t *testing.T, flags ...string) container {
	harness.NeedRoot(t)
	c := startContainer(t, append(flags, "--cap-add=SYS_ADMIN", "--cgroupns=private", "--tmpfs=/run", machineImage(t))...)
	harness.Until(t, "systemd has booted", func() bool {
		require.Equal(t, "true", output(t, exec.Command("docker", "inspect", "--format={{.State.Running}}", c.id)), "systemd has exited")
		return c.command("systemctl is-active basic.target").Run() == nil
	})
	return c
}

// serveHost approves the first Device that asks.
func serveHost(t *testing.T, listener net.Listener) (url string, devices <-chan *client.Device) {
	tokens, connected := make(chan string, 1), make(chan *client.Device, 1)
	routes := http.NewServeMux()
	routes.HandleFunc("POST /api/envd/pair", func(w http.ResponseWriter, r *http.Request) {
		tokens <- strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
		fmt.Fprint(w, `{"status":"approved","resource_id":"r","websocket_url":"/socket"}`)
	})
	routes.HandleFunc("GET /socket", func(w http.ResponseWriter, r *http.Request) {
		if device, err := client.Accept(w, r, <-tokens, client.Options{}); assert.NoError(t, err) {
			connected <- device
		}
	})
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: routes}}
	server.Start()
	t.Cleanup(server.Close)
	return server.URL, connected
}

func testService(t *testing.T, deb string) {
	c := bootSystemd(t)
	c.install(deb)
	require.Empty(t, c.run("systemd-analyze verify "+unit+" 2>&1"))
	require.Equal(t, "exec", c.run(`. /usr/share/bash-completion/bash_completion; __load_completion a13n-sandbox
		set +e; COMP_WORDS=(a13n-sandbox exe) COMP_CWORD=1 COMP_LINE='a13n-sandbox exe' COMP_POINT=16
		__start_a13n-sandbox 2>/dev/null; echo "${COMPREPLY[@]}"`))
	require.Equal(t, "_a13n-sandbox", c.run(`zsh -fc 'autoload compinit; compinit -D; echo $_comps[a13n-sandbox]'`))

	url, devices := serveHost(t, c.listen())
	restartWith := func(settings, logged string) {
		c.run(fmt.Sprintf("echo '%s' >>/etc/a13n-envd/connect.env; systemctl restart %s", settings, unit))
		harness.Until(t, "the journal says "+logged, func() bool { return strings.Contains(c.run("journalctl --output=cat"), logged) })
	}
	restartWith("", "HOST_URL: set it in /etc/a13n-envd/connect.env")
	restartWith("HOST_URL="+url+"\nACCOUNT=missing", "no such user")
	restartWith("ACCOUNT=a13n-sandbox\n"+`CONNECT_FLAGS=--host office --name "Build box"`, `as "Build box", saved as office`)

	ctx := harness.Context(t)
	var device *client.Device
	select {
	case device = <-devices:
		defer device.Close()
	case <-ctx.Done():
		require.FailNow(t, "the service did not connect", c.run("journalctl"))
	}
	session, err := device.OpenSession(ctx, client.SessionOptions{})
	require.NoError(t, err)
	const credential = "/var/lib/a13n-envd/instances/default/hosts/office/credential"
	c.run("test -s " + credential)
	var printed strings.Builder
	_, err = session.Run(ctx, client.Shell("default", `setsid sleep 600 >/dev/null 2>&1 &
		echo $(id -un) $(id -Gn) $PWD $(grep -E 'CapEff|NoNewPrivs' /proc/self/status); cat `+credential+" 2>&1"), client.Streams{Stdout: &printed})
	require.NoError(t, err)
	require.Equal(t, "a13n-sandbox a13n-sandbox /var/lib/a13n-sandbox CapEff: 0000000000000000 NoNewPrivs: 1\n"+
		"cat: "+credential+": Permission denied\n", printed.String())

	c.run("systemctl enable " + unit + "; dpkg --purge a13n-sandbox")
	require.Empty(t, c.run("find /etc -name '*a13n*'; find /proc -maxdepth 1 -user a13n-sandbox -ignore_readdir_race"), "no link or process is left")
	c.run("test -s " + credential)
}
