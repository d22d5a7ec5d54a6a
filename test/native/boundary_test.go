//go:build linux

package native

import (
	"encoding/pem"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/procfs"
	"a13n-sandbox/test/internal/users"
)

func TestTheDaemonHoldsOnlyWhatItNeeds(t *testing.T) {
	t.Parallel()
	image := imagetest.BusyBox(t)
	users.Each(t, func(t *testing.T, u *users.User) {
		u.Install()
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		defer reader.Close()
		create := u.Command("create", "box", "--image", image)
		create.Stdout, create.Stderr, create.ExtraFiles = writer, writer, append(make([]*os.File, 40), writer)
		require.NoError(t, create.Run())
		require.NoError(t, writer.Close())
		_, err = io.ReadAll(reader) // which would not end if the daemon had the pipe
		require.NoError(t, err)

		daemon := daemonOf(t, u, "box")
		session, err := unix.Getsid(daemon)
		require.NoError(t, err)
		require.Equal(t, daemon, session, "it has the terminal's session")
		for fd, target := range procfs.Descriptors(daemon) {
			// Go's runtime keeps its cgroup's limit on processors open.
			require.Regexp(t, `^(socket|pipe|anon_inode|pidfd|mnt|pid|ipc|net):|^/$|^/dev/|/cpu\.\w+$|/generation-\w+/(log|process)$|/audit-[ab]\.jsonl$`, target, fd)
		}
		mounts, err := os.ReadFile(fmt.Sprintf("/proc/%d/mounts", daemon))
		require.NoError(t, err)
		for line := range strings.Lines(string(mounts)) {
			require.Regexp(t, `^/(|workspace|proc|etc/host(s|name)|(dev|sys)(/.*)?)$`, strings.Fields(line)[1])
		}
		var program unix.Statfs_t
		require.NoError(t, unix.Statfs(fmt.Sprintf("/proc/%d/exe", daemon), &program))
		require.NotZero(t, program.Flags&unix.ST_RDONLY, "its own file can be changed through it")

		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", daemon))
		require.NoError(t, err)
		require.NotContains(t, string(status), "Uid:\t0\t")
		machine, err := os.Readlink("/proc/self/ns/net")
		require.NoError(t, err)
		require.NotEqual(t, machine+"\n", u.Sh("box", "readlink /proc/self/ns/net; test ! -e /dev/.a13n-envd"))

		socket, err := os.Stat(pathIn(t, u, "box", "generation-*/socket"))
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), socket.Mode().Perm())
		require.EqualValues(t, u.ID, socket.Sys().(*syscall.Stat_t).Uid)
	})
}

func TestLinksAtMountPointsLeadNowhereOutside(t *testing.T) {
	t.Parallel()
	users.Each(t, func(t *testing.T, u *users.User) {
		outside := harness.Directory(t)
		require.NoError(t, os.Chmod(outside, 0o777))
		entries := []imagetest.Entry{imagetest.Symlink("etc/resolv.conf", outside+"/resolv.conf"), imagetest.Symlink("etc/hosts", outside+"/hosts")}
		for _, point := range []string{"proc", "dev", "sys", "run", "workspace", "mnt", "app"} {
			entries = append(entries, imagetest.Symlink(point, outside))
		}
		u.Run("create", "box", "--yes", "--home-mount", "ro", "--image", busyBox(t, imagetest.Config{WorkingDir: "/app/below"}, entries...))
		const works = "echo text >/workspace/file; test -d /proc/self -a -c /dev/null -a -d /mnt/home/.local; grep -c localhost /etc/hosts"
		require.Equal(t, "2\n", u.Sh("box", works))

		// A Session cannot touch its own mount points. A checkpoint could have anything there.
		u.Run("stop", "box")
		upper := pathIn(t, u, "box", "generation-*/upper")
		owner, err := os.Stat(upper)
		require.NoError(t, err)
		for _, point := range []string{"proc", "dev", "sys", "run", "tmp", "workspace", "mnt", "etc"} {
			path, stat := filepath.Join(upper, point), owner.Sys().(*syscall.Stat_t)
			require.NoError(t, os.RemoveAll(path))
			require.NoError(t, os.Symlink("../../../../../../../../../.."+outside, path))
			require.NoError(t, os.Lchown(path, int(stat.Uid), int(stat.Gid)))
		}
		require.Equal(t, "2\n", u.Sh("box", works))
		require.Empty(t, below(t, outside))
	}, users.Range, users.Single)
}

func TestALaterStartTrustsNothingThatRootChanged(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Range)
	u.Run("create", "box", "--image", busyBox(t, imagetest.Config{User: "app", WorkingDir: "/srv"}))
	u.Run("exec", "box", "--user", "root", "--", "sh", "-ec", "sed -i s/1000/0/g /etc/passwd; mkfifo /etc/localtime; cd /; rmdir /srv")
	u.Run("stop", "box")
	require.Equal(t, "1000\n/srv\n", u.Sh("box", "id -u; pwd"))
}

func TestTheGatewayGoesByTheMachinesResolverAndRoots(t *testing.T) {
	t.Parallel()
	users.Each(t, func(t *testing.T, u *users.User) {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "reached\n") }))
		defer server.Close()
		authority := httptest.NewTLSServer(nil)
		authority.Close()
		roots := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Certificate().Raw}))
		u.Env = append(u.Env, "SSL_CERT_FILE="+u.WriteFile("roots.pem", roots, 0o600), "A13N_ENVD_EGRESS_PRIVATE_RANGES=127.0.0.1")

		host := fmt.Sprintf("%s:%d", users.MachineName, server.Listener.Addr().(*net.TCPAddr).Port)
		u.Run("create", "box", "--allow-host", host, "--image", imagetest.BusyBox(t, imagetest.File("etc/hosts", "127.0.0.2 "+users.MachineName+"\n", 0o644)))
		require.Equal(t, "reached\n", u.Sh("box", "wget -qO- http://"+host))
		require.Contains(t, u.Sh("box", "cat $SSL_CERT_FILE"), roots)
		require.NotContains(t, u.Sh("box", "cat /etc/hosts"), users.MachineName)
	}, users.Root, users.Range)
}

func TestOnlyAnOpenNetworkReachesTheMachine(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Range)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "reached\n") }))
	defer server.Close()
	fetch := fmt.Sprintf("wget -qO- http://%s:%d", users.MachineName, server.Listener.Addr().(*net.TCPAddr).Port)
	image := busyBox(t, imagetest.Config{Env: []string{"SSL_CERT_FILE=/own.pem"}})

	u.Run("create", "open", "--yes", "--image", image, "--network", "open")
	require.Equal(t, "reached\n", u.Sh("open", fetch))
	u.Run("create", "default", "--image", image)
	require.Contains(t, u.Fail("exec", "default", "--", "sh", "-c", fetch), "127.0.0.1 is a private address")
	require.Equal(t, "/own.pem\n/mine.pem\n", u.Run("exec", "default", "-e", "PIP_CERT=/mine.pem", "--", "sh", "-c", "echo $SSL_CERT_FILE; echo $PIP_CERT"))
}
