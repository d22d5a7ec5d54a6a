//go:build linux

package egress

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/mocknet"
	"a13n-sandbox/test/internal/procfs"
)

// systemPath has the programs that change a network.
const systemPath = "PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// askOtherResolver sends a query for $MARK, and waits for the answer.
const askOtherResolver = `python3 -c "
import socket
s = socket.socket(type=socket.SOCK_DGRAM)
s.connect(('` + mocknet.OtherResolver + `', 53))
s.send(bytes([0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0, ${#MARK}]) + b'$MARK' + bytes([0, 0, 1, 0, 1]))
s.recv(512)"`

func TestNoWayAroundThePolicy(t *testing.T) {
	begin(t, "python3")
	world.Move("private.test")
	at(t, everywhere, func(t *testing.T, site site) {
		d := site.start(t, harness.Config{})
		s, unbounded := d.open(t, usual("private.test")), d.open(t, nil)
		for _, way := range []struct{ script, denial string }{
			{"curl -fsS http://" + mocknet.OriginAddress + "/hello/$MARK", "TCP 10.1.0.1:80 an address dialled without a name"},
			{"curl -fsSk --resolve plain.test:443:" + mocknet.OriginAddress + " https://plain.test/hello/$MARK", "TCP 10.1.0.1:443 an address"},
			{askOtherResolver, "UDP 10.1.0.54:53 an address"},
			{"curl -fsS http://[" + mocknet.OriginAddress6 + "]/hello/$MARK", ""}, // there is no route, so nothing to decide
			{"curl -fsS http://[::ffff:" + mocknet.ClosedAddress + "]/hello/$MARK", "TCP 10.2.0.1:80 an address"},
			{"curl -fsS http://127.0.0.1/hello/$MARK", ""},
			{"curl -fsS http://private.test/hello/$MARK", "TCP private.test:80 10.2.0.1 is a private address"},
			{"curl -fsSk --connect-to ::plain.test: https://no.test/hello/$MARK", `TCP plain.test:443 the TLS server name "no.test"`},
			{"curl -fsSk --connect-to ::bound.test: https://no.test/hello/$MARK", `TCP bound.test:443 the TLS server name "no.test"`},
			{"curl -fsS -H 'Host: no.test' http://plain.test/hello/$MARK", `HTTP plain.test:80 the request's host "no.test"`},
			{"curl -fsSk -H 'Host: no.test' https://bound.test/hello/$MARK", `HTTP bound.test:443 the request's host "no.test"`},
		} {
			word := mark()
			script := "MARK=" + word + "; " + way.script
			s.fails(t, script)
			require.Empty(t, world.HeardOf(word), script)
			require.Contains(t, s.denials(t), way.denial)
			unbounded.sh(t, script)
			require.NotEmpty(t, world.HeardOf(word), "without a policy it gets through: %s", script)
		}
	})
}

func TestANameThatChangesItsAnswerIsCheckedAgain(t *testing.T) {
	begin(t)
	at(t, everywhere, func(t *testing.T, site site) {
		host := mark() + ".moving.test"
		s := site.start(t, harness.Config{}).open(t, allow("*.moving.test:80"))
		require.Equal(t, "hello", s.sh(t, "curl -fsS http://"+host+"/hello/"))
		world.Move(host)
		require.Regexp(t, `is denied: 10\.2\.0\.1 is a private address.*\n403$`, s.sh(t, "curl -sS -w '%{http_code}' http://"+host+"/hello/"))
	})
}

// leaveChroot takes the classic way out of a chroot, and prints who is process 1 there.
const leaveChroot = `python3 -c "
import os
os.chroot('/usr')
for _ in range(32): os.chdir('..')
os.chroot('.')
print(open('/proc/1/comm').read())"`

func TestNobodyChangesOrLeavesTheNamespaces(t *testing.T) {
	begin(t, "nft", "nsenter", "unshare", "python3")
	at(t, everywhere, func(t *testing.T, site site) {
		d := site.start(t, harness.Config{Env: []string{systemPath}})
		// One without a policy would otherwise be the way into its neighbour's.
		for _, s := range []*session{d.open(t, usual()), d.open(t, nil)} {
			require.Equal(t, site.root, s.sh(t, "id -u") == "0")
			for _, script := range []string{
				"ip route add 10.3.0.0/16 dev lo",
				"ip rule add to 10.3.0.0/16 table 7",
				"ip link add way type veth",
				"nft add table ip way",
				"nsenter --net=/proc/self/ns/net true",
				"unshare --net true",
				"unshare --user true",
				"mount -t tmpfs none /tmp",
				"umount /etc/resolv.conf",
				"echo 1 >/proc/sys/net/ipv4/ip_forward",
				"python3 -c 'import socket; socket.socket(type=socket.SOCK_RAW, proto=255)'",
				"python3 -c 'import socket; socket.socket(socket.AF_PACKET, socket.SOCK_RAW)'",
			} {
				require.Regexp(t, "(?i)not permitted|permission denied|superuser|read-only|family not supported", s.fails(t, script), script)
			}
			require.Equal(t, "envd-worker\nsh", s.sh(t, `for p in /proc/[0-9]*; do read -r name <$p/comm; [ $name = sudo ] || echo $name; done`))
			if site.root {
				require.Equal(t, "envd-worker", s.sh(t, leaveChroot))
			}
		}
	})
}

func TestEachSessionHasItsOwnLoopback(t *testing.T) {
	begin(t, "python3")
	at(t, everywhere, func(t *testing.T, site site) {
		d := site.start(t, harness.Config{})
		owner := d.open(t, usual())
		owner.background(t, "exec python3 -um http.server --bind 0.0.0.0 8123")
		owner.sh(t, "curl -fsS http://localhost:8123/")
		for _, other := range []*session{d.open(t, usual()), d.open(t, nil)} {
			other.fails(t, "curl -fsS http://localhost:8123/")
		}
	})
}

func TestRootCannotReadTheDaemon(t *testing.T) {
	begin(t)
	t.Run("bare", func(t *testing.T) {
		t.Parallel()
		parent := filepath.Join(harness.Directory(t), "parent")
		d := bareRoot.start(t, harness.Config{Carrier: harness.HTTP, Env: []string{"A13N_ENVD_STATE_DIR=" + parent + "/state"}})
		credential := variableOf(t, d.launch.Cmd, "A13N_ENVD_HTTP_CREDENTIAL_FILE")
		require.NoError(t, os.WriteFile(parent+"/state/pairing", []byte("private"), 0o600))

		first := d.open(t, usual())
		require.Empty(t, first.sh(t, fmt.Sprintf("cat %s; find %s/state %s -mindepth 1", credential, parent, d.launch.RuntimeDirectory)))
		// Or it could put a token of its own where the daemon looks for one.
		for _, directory := range []string{parent, filepath.Dir(parent), filepath.Dir(credential)} {
			require.Contains(t, first.fails(t, fmt.Sprintf("mv %s %[1]s.moved", directory)), "busy")
		}
		first.sh(t, fmt.Sprintf("touch %s/file; ln %[1]s/file %[1]s/../link", parent)) // it is still one file system

		require.NoError(t, os.Rename(parent, parent+".moved"))
		for _, s := range []*session{first, d.open(t, usual()), d.open(t, nil)} {
			require.Empty(t, s.sh(t, fmt.Sprintf("ls -A %s.moved/state; cat %s", parent, credential)))
			s.fails(t, fmt.Sprintf("ls /proc/%d", d.launch.Cmd.Process.Pid))
			require.Contains(t, s.fails(t, ": </proc/1/mem"), "Permission denied")
		}
	})
	t.Run("behind a link", func(t *testing.T) {
		t.Parallel()
		file, link := filepath.Join(harness.Directory(t), "config.json"), filepath.Join(harness.Directory(t), "link")
		require.NoError(t, os.WriteFile(file, []byte("{}"), 0o600))
		require.NoError(t, os.Symlink(file, link))
		s := bareRoot.start(t, harness.Config{Launcher: []string{"sh", "-c", `exec "$0" --config ` + link}}).open(t, usual())
		require.Empty(t, s.sh(t, "cat "+link+" "+file))
		require.Contains(t, s.fails(t, "rm "+link), "busy")
	})
	t.Run("image", func(t *testing.T) {
		t.Parallel()
		d := imageSudo.start(t, harness.Config{})
		for _, s := range []*session{d.open(t, usual()), d.open(t, nil)} {
			require.Empty(t, s.sh(t, "ls -A /var/lib/a13n-envd"))
			s.fails(t, "ls /run/a13n-envd-state")
			require.Contains(t, s.fails(t, ": </proc/1/mem"), "Permission denied")
			require.Contains(t, s.fails(t, "rm /usr/local/bin/a13n-envd"), "busy")
		}
	})
}

// variableOf returns the value that cmd gets for a variable.
func variableOf(t *testing.T, cmd *exec.Cmd, name string) string {
	t.Helper()
	for _, entry := range cmd.Environ() {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	require.FailNow(t, name+" is not set")
	return ""
}

func TestRootCannotChangeHowTheGatewayResolvesOrWhomItTrusts(t *testing.T) {
	begin(t)
	rogue, err := os.ReadFile(world.Path("rogue.pem"))
	require.NoError(t, err)
	at(t, []site{bareRoot, imageSudo}, func(t *testing.T, site site) {
		roots := "/etc/ssl/certs/ca-certificates.crt"
		if !site.image {
			roots = filepath.Join(harness.Directory(t), "roots.pem")
			_, err := output("cp", world.Path("ca.pem"), roots)
			require.NoError(t, err)
		}
		d, word := site.start(t, harness.Config{Env: []string{"SSL_CERT_FILE=" + roots}}), mark()
		policy := allow(plainHost, mocknet.RogueHost)
		policy.Secrets = []*eipv1.EgressSecret{{Env: "TOK", Value: world.secret, InjectHosts: []string{mocknet.RogueHost}}}

		first := d.open(t, policy)
		first.sh(t, fmt.Sprintf("echo '%s' >>%s", rogue, roots))
		for _, file := range []string{"/etc/hosts", "/etc/resolv.conf"} {
			require.Contains(t, first.fails(t, ": >>"+file), "Read-only")
		}
		if site.image {
			// A Session without a policy has the container's own hosts file.
			host := mark() + ".test"
			d.open(t, nil).sh(t, fmt.Sprintf("echo %s %s >>/etc/hosts", mocknet.ClosedAddress, host))
			require.Equal(t, "hello", d.open(t, allow(host)).sh(t, "curl -fsS http://"+host+"/hello/"))
		}
		for _, s := range []*session{first, d.open(t, policy)} {
			require.Contains(t, s.sh(t, `curl -sS -u "bot:$TOK" https://rogue.test/hello/`+word), "unknown authority")
		}
		require.Empty(t, world.HeardOf(word))
	})
}

func TestNoGatewayMeansNoNetwork(t *testing.T) {
	begin(t, "nft", "nsenter", "getent")
	for _, loss := range []string{"killed daemon", "flushed rules"} {
		t.Run(loss, func(t *testing.T) {
			t.Parallel()
			launch, word := harness.Prepare(t, harness.Config{Env: settings(enabled)}), mark()
			device, err := client.Start(harness.Context(t), launch.Cmd, client.Options{Version: eipv1.Version_EIP_0_4})
			require.NoError(t, err)
			defer device.Close()
			s := (&daemon{Device: device}).open(t, usual())
			standIn := strings.Fields(s.sh(t, "getent hosts plain.test"))[0]
			s.background(t, "curl -fsSN http://plain.test/hold/"+word)

			// The Session's processes end with the daemon, so the test stands in for one that did not.
			processes := procfs.Descendants(launch.Cmd.Process.Pid)
			curl := slices.IndexFunc(processes, func(p procfs.Process) bool { return strings.HasPrefix(p.CommandLine, "curl ") })
			require.NotEqual(t, -1, curl, "%v", processes)
			namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", processes[curl].PID))
			require.NoError(t, err)
			defer namespace.Close()
			inside := func(script string) error {
				_, err := output("nsenter", fmt.Sprintf("--net=/proc/%d/fd/%d", os.Getpid(), namespace.Fd()), "sh", "-c", script)
				return err
			}
			fetch := "curl -fsS --noproxy '*' -H 'Host: plain.test' http://%s/hello/ -m %d"
			require.NoError(t, inside(fmt.Sprintf(fetch, standIn, 120)))

			if loss == "flushed rules" {
				require.NoError(t, inside("nft delete table ip egress"))
			} else {
				require.NoError(t, launch.Cmd.Process.Kill())
				harness.Until(t, "the connection is cut", func() bool { return len(world.HeardOf("cut /hold/"+word)) > 0 })
			}
			for _, address := range []string{standIn, mocknet.OriginAddress} {
				require.ErrorContains(t, inside(fmt.Sprintf(fetch, address, 1)), "curl: (")
			}
		})
	}
}
