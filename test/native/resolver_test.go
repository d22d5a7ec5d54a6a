//go:build linux

package native

import (
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

// serveWord has a resolver at that address of the loopback answer every question with one TXT record.
func serveWord(t *testing.T, address, word string) {
	t.Helper()
	socket, err := net.ListenPacket("udp", address+":53")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, socket.Close()) })
	go func() {
		for buffer := make([]byte, 512); ; {
			n, from, err := socket.ReadFrom(buffer)
			var m dnsmessage.Message
			if err != nil || m.Unpack(buffer[:n]) != nil {
				return
			}
			m.Response, m.Answers = true, []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: m.Questions[0].Name, Class: dnsmessage.ClassINET}, Body: &dnsmessage.TXTResource{TXT: []string{word}},
			}}
			answer, _ := m.Pack()
			_, _ = socket.WriteTo(answer, from)
		}
	}()
}

// It is not parallel, since it has its own /etc.
func TestARunningSandboxFollowsTheMachinesResolvers(t *testing.T) {
	u, image, files := users.New(t, users.Single), imagetest.BusyBox(t), harness.Directory(t)
	for _, name := range []string{"upper", "work", "manager"} {
		require.NoError(t, os.Mkdir(files+"/"+name, 0o755))
	}
	require.NoError(t, unix.Mount("overlay", "/etc", "overlay", 0, fmt.Sprintf("lowerdir=/etc,upperdir=%s/upper,workdir=%[1]s/work", files)))
	t.Cleanup(func() { require.NoError(t, unix.Unmount("/etc", unix.MNT_DETACH)) })
	join := func(file, network, resolver string) {
		serveWord(t, resolver, network)
		require.NoError(t, os.WriteFile(file+".new", []byte("nameserver "+resolver+"\n"), 0o644))
		require.NoError(t, os.Rename(file+".new", file))
	}
	requireAnswerFrom := func(network string) {
		require.Eventually(t, func() bool {
			output, _ := u.Command("exec", "box", "--", "nslookup", "-type=txt", "network.test").Output()
			return strings.Contains(string(output), network)
		}, 20*time.Second, 200*time.Millisecond, network)
	}
	managed := files + "/manager/resolv.conf"
	join(managed, "at-home", "127.0.53.1")
	require.NoError(t, os.RemoveAll("/etc/resolv.conf"))
	require.NoError(t, os.Symlink(managed, "/etc/resolv.conf"))
	u.Run("create", "box", "--image", image)
	requireAnswerFrom("at-home")

	join(managed, "at-work", "127.0.53.2")
	requireAnswerFrom("at-work")
	join("/etc/resolv.conf", "in-a-tunnel", "127.0.53.3")
	requireAnswerFrom("in-a-tunnel")

	// The daemon holds the machine's /etc for that, and reads the sandbox's passwd.
	require.NoError(t, os.WriteFile("/etc/mine", []byte("mine:x:0:0::/private:/bin/sh\n"), 0o644))
	descriptors, err := os.ReadDir(fmt.Sprintf("/proc/%d/fd", daemonOf(t, u, "box")))
	require.NoError(t, err)
	held := ""
	for _, fd := range descriptors {
		if _, err := os.Stat(fmt.Sprintf("/proc/%d/fd/%s/mine", daemonOf(t, u, "box"), fd.Name())); err == nil {
			held = "/proc/self/fd/" + fd.Name()
		}
	}
	require.NotEmpty(t, held)
	u.Sh("box", "ln -sf "+held+"/mine /etc/passwd")
	require.Contains(t, u.Fail("exec", "box", "--user", "mine", "--", "true"), "/etc/passwd")
}
