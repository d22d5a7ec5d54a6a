//go:build linux

package sandboxes

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/test/internal/harness"
)

// An island is a machine with an engine and a bridge, and a world beyond it: two network namespaces with no other way out.
// Every address that these tests dial belongs to one of them, whatever it would mean elsewhere. None is a cloud's metadata address.
type island struct{ machine, world string }

const (
	// islander is the ordinary account that uses the island's Docker. The image's own is 1000.
	islander = 1001
	resolver = "10.9.0.53"
)

const machineScript = `
mount -t proc proc /proc
for directory in /run /var/lib /dev/shm; do mount -t tmpfs -o mode=755 tmpfs $directory; done
echo nameserver ` + resolver + ` >/run/resolver
target=$(readlink -m /etc/resolv.conf); [ -e $target ] || install -D /dev/null $target
mount --bind /run/resolver $target
for setting in all/disable_ipv6 default/disable_ipv6 default/accept_dad; do echo 0 >/proc/sys/net/ipv6/conf/$setting; done
ip link set lo up
`

const machineLink = `
ip address add 11.1.0.2/24 dev wire; ip address add 2a00:1::2/64 dev wire; ip link set wire up
ip route add default via 11.1.0.1; ip route add default via 2a00:1::1
ip route add 11.3.0.0/24 dev wire
`

const worldLink = `
for setting in all/disable_ipv6 default/disable_ipv6 default/accept_dad; do echo 0 >/proc/sys/net/ipv6/conf/$setting; done
ip link add wire type veth peer name wire netns $0
for address in 11.1.0.1/24 11.1.0.7/24 11.3.0.7/24 2a00:1::1/64 2a00:1::7/64; do ip address add $address dev wire; done
for address in 11.2.0.1 11.4.0.7 10.9.0.5 10.9.0.8 10.8.0.5 ` + resolver + ` 100.64.0.5 169.254.77.5 169.254.200.5 \
	2a00:2::1 fd12::5 64:ff9b::b02:1 64:ff9b::a09:5; do ip address add $address dev lo; done
ip link set lo up; ip link set wire up
ip route add default via 11.1.0.2; ip route add default via 2a00:1::2
`

// newIsland returns a user whose commands all run on the island's machine.
func newIsland(t *testing.T) (island, user) {
	u := newUser(t)
	harness.NeedNamespaces(t)
	i := island{
		machine: occupy(t, unix.CLONE_NEWNET|unix.CLONE_NEWPID, unix.CLONE_NEWNS, machineScript),
		world:   occupy(t, unix.CLONE_NEWNET|unix.CLONE_NEWPID, 0, ""),
	}
	i.shell(t, i.world, worldLink)
	i.shell(t, i.machine, machineLink)
	for _, pid := range []string{i.machine, i.world} {
		require.NoError(t, harness.InNetworkOf(pid, func() error { return serveStandIns(t, pid == i.world) }))
	}

	u = u.with("DOCKER_HOST=unix:///run/docker.sock", "DOCKER_CONFIG="+filepath.Join(u.dir, "docker"))
	u.write("docker/config.json", "{}") // Podman wants one where DOCKER_CONFIG points
	for _, name := range []string{"HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "ftp_proxy", "all_proxy"} {
		u = u.with(name + "=")
	}
	u.enter = []string{"nsenter", "--target=" + i.machine, "--net", "--mount", "--pid", "--wdns=" + u.dir}
	if engineProgram != "podman" {
		log := filepath.Join(u.dir, "dockerd.log")
		start := u.program("sh", "-c", `exec "$@" >"$0" 2>&1 &`, log,
			"dockerd", "--iptables=false", "--ipv6", "--fixed-cidr-v6=2a00:3::/64", "--group="+strconv.Itoa(islander))
		require.NoError(t, start.Run())
		harness.Until(t, "the engine answers: see "+log, func() bool { return u.program("docker", "version").Run() == nil })
		u.enter = append(u.enter, fmt.Sprint("--setuid=", islander), fmt.Sprint("--setgid=", islander))
	}
	require.NoError(t, os.Chown(u.home, islander, islander))
	require.NoError(t, os.Chmod(u.home, 0o750))
	require.Empty(t, u.engine("images", "--quiet"), "the engine must be the island's own, since it is pruned")

	save, load := exec.Command("docker", "save", harness.ImageName()), u.program(engineProgram, "load")
	var err error
	load.Stdin, err = save.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, save.Start())
	printed, err := load.CombinedOutput()
	require.NoError(t, err, string(printed))
	require.NoError(t, save.Wait())
	return i, u
}

// occupy keeps namespaces until the test ends, and returns the ID of their first process, which reaps the others.
func occupy(t *testing.T, clone, unshare uintptr, script string) string {
	cmd := exec.Command("bash", "-ec", script+"\necho ready; read -r || true")
	cmd.SysProcAttr, cmd.Stderr = &syscall.SysProcAttr{Cloneflags: clone, Unshareflags: unshare}, os.Stderr
	life, err := cmd.StdinPipe()
	require.NoError(t, err)
	printed, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = life.Close()
		_ = cmd.Wait() // the script's failure has been seen
	})
	require.Equal(t, "ready\n", nextLine(t, bufio.NewReader(printed)))
	return strconv.Itoa(cmd.Process.Pid)
}

func (i island) shell(t *testing.T, pid, script string) {
	printed, err := exec.Command("nsenter", "--target="+pid, "--net", "sh", "-ec", script, i.machine).CombinedOutput()
	require.NoError(t, err, string(printed))
}

// serveStandIns accepts connections at every address of this thread's network. The world also echoes datagrams.
func serveStandIns(t *testing.T, isWorld bool) error {
	for _, port := range []string{":53", ":80", ":3128"} {
		for _, network := range []string{"tcp4", "tcp6"} {
			listener, err := net.Listen(network, port)
			if err != nil {
				return err
			}
			t.Cleanup(func() { listener.Close() })
			go func() {
				for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
					conn.Close()
				}
			}()
		}
	}
	if !isWorld {
		return nil
	}
	for _, address := range []string{resolver + ":53", "10.9.0.5:53", "11.2.0.1:80"} {
		socket, err := net.ListenPacket("udp", address)
		if err != nil {
			return err
		}
		t.Cleanup(func() { socket.Close() })
		go func() {
			buffer := make([]byte, 1)
			for _, from, err := socket.ReadFrom(buffer); err == nil; _, from, err = socket.ReadFrom(buffer) {
				_, _ = socket.WriteTo(buffer, from) // the probe tells
			}
		}()
	}
	return nil
}

// These tests share an island, which takes seconds to make. They run in order, and the last ones prune its engine.
func TestOnAnEngineOfItsOwn(t *testing.T) {
	needAllOfTheDrivers(t)
	i, u := newIsland(t)
	for _, test := range []struct {
		name string
		run  func(user)
	}{
		{"AHomeOfAnotherUIDCanBeUsed", aHomeOfAnotherUIDCanBeUsed},
		{"AnImageOpensNothingInTheFirewall", anImageOpensNothingInTheFirewall},
		{"AGatewayIsBehindTheFirewall", aGatewayIsBehindTheFirewall},
		{"TheDefaultNetworkIsPublicAtEveryStart", i.theDefaultNetworkIsPublicAtEveryStart},
		{"APruneLosesNothingOrSaysWhat", i.aPruneLosesNothingOrSaysWhat},
	} {
		t.Run(test.name, func(t *testing.T) {
			u := u
			u.t = t
			test.run(u)
		})
	}
}
