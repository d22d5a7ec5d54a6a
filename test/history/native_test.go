//go:build linux

package history

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

// join reaches the Session of the user's one sandbox as the CLI does, and starts the sandbox if it has stopped.
func join(t *testing.T, u *users.User) session {
	t.Helper()
	u.Sh("box", "true")
	generations, err := filepath.Glob(filepath.Join(u.Data(), "sandboxes", "*", "generation-*"))
	require.NoError(t, err)
	require.Len(t, generations, 1)
	directory, err := os.Open(generations[0])
	require.NoError(t, err)
	defer directory.Close()
	ctx := harness.Context(t)
	device, err := client.Dial(ctx, client.Endpoint{Dialer: func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", fmt.Sprintf("/proc/self/fd/%d/socket", directory.Fd()))
	}}, client.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = device.Close() }) // the sandbox may have stopped
	found, err := device.SessionFind(ctx, &eipv1.SessionFindParams{Name: "a13n-sandbox"})
	require.NoError(t, err)
	return session{device.JoinSession(found.GetSession()), t, ctx}
}

func TestStepsCoverTheWholeRootOverAnImage(t *testing.T) {
	t.Parallel()
	image := imagetest.Layout(t, imagetest.Image(t, imagetest.Config{}, imagetest.BusyBoxLayer(t), imagetest.Tar(t,
		imagetest.File("opt/tool/lib/one", "1\n", 0o644), imagetest.File("opt/tool/two", "2\n", 0o755), imagetest.File("srv/deep/er/three", "3\n", 0o644))))
	users.Each(t, func(t *testing.T, u *users.User) {
		u.Run("create", "box", "--image", image, "--network", "none")
		s := join(t, u)
		s.start(&eipv1.HistoryStartParams{Workspace: "/workspace", LeftOut: []string{"/agent"}})
		s.sh("mkdir /workspace/src; echo main >/workspace/src/main")
		const survey = `find /opt /srv /workspace | sort | while read -r p; do stat -c '%N %a %u:%g' "$p"; [ ! -f "$p" ] || { stat -c %y "$p"; cat "$p"; }; done`
		before, first := s.sh(survey), s.record()

		s.sh(`mv /opt/tool /opt/moved; echo 4 >>/srv/deep/er/three; chown 7:7 /srv/deep; rm -r /workspace/src; echo x >/workspace/locked; chmod 0 /workspace/locked
			mkdir /agent; echo kept | tee /agent/state /tmp/file /run/file; [ ! -e /dev/.a13n-history ]`)
		const changed = "/opt/moved /opt/moved/lib /opt/moved/lib/one /opt/moved/two /opt/tool /opt/tool/lib /opt/tool/lib/one /opt/tool/two %s" +
			"/srv/deep/er/three /workspace/locked /workspace/src /workspace/src/main"
		require.Equal(t, fmt.Sprintf(changed, map[bool]string{true: "/srv/deep "}[u.Kind != users.Single]), s.changedSince(first))
		after, second := s.sh(survey), s.record()

		// The shell makes the file itself: touch would inherit the descriptor, and be a second writer until it had exited.
		s.spawn("/tmp/ready", "exec 3>>/srv/deep/er/three; echo $$ >/tmp/pid; : >/tmp/ready; exec sleep 600")
		s.spawn("/tmp/other", "touch /tmp/other; until [ -e /tmp/go ]; do sleep 0.01; done; touch /tmp/went")
		refused := s.moveTo(first, false)
		require.False(t, refused.GetMoved())
		require.Len(t, refused.GetWriters(), 1)
		require.Equal(t, s.sh("cat /tmp/pid"), fmt.Sprintln(refused.GetWriters()[0].GetPid()))
		require.Equal(t, after, s.sh(survey))
		require.True(t, s.moveTo(first, true).GetMoved())
		require.Equal(t, before, s.sh(survey))
		require.Equal(t, "kept\nkept\n", s.sh("touch /tmp/go; until [ -e /tmp/went ]; do sleep 0.01; done; cat /agent/state /tmp/file"))

		u.Run("stop", "box")
		s = join(t, u)
		require.Equal(t, first, s.record())
		s.moveTo(second, false)
		require.Equal(t, after, s.sh(survey))
	}, users.Range, users.Single)
}

func TestStepsCoverTheHomeOfTheHostImage(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Single)
	u.Run("create", "box", "--image", "host", "--network", "none")
	s := join(t, u)
	s.start(&eipv1.HistoryStartParams{Workspace: "/workspace"})
	s.sh("mkdir ~/locked; echo secret >~/locked/file; chmod 0 ~/locked/file ~/locked; echo 1 >/tmp/file; echo 1 >/workspace/file")
	require.Equal(t, "/home/sandbox/locked /home/sandbox/locked/file /workspace/file", s.changedSince(0))
	made := s.record()

	s.spawn("/tmp/ready", "exec 3>>/workspace/file; touch /tmp/ready; exec sleep 600")
	require.False(t, s.moveTo(0, false).GetMoved())
	s.moveTo(0, true)
	s.sh("[ ! -e ~/locked ]")
	s.moveTo(made, false)
	require.Equal(t, "0\nsecret\n", s.sh("stat -c %a ~/locked; chmod -R u+rx ~/locked; cat ~/locked/file"))
	s.start(&eipv1.HistoryStartParams{Workspace: "/workspace", LeftOut: []string{"/home"}})
	require.Empty(t, s.changedSince(made), "the home is now left out")
	require.Contains(t, s.sh("cat /proc/self/status"), "CapPrm:\t0000000000000000")
}
