//go:build linux

package steps

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/users"
)

// generation returns the directory of the user's one sandbox, which has not been rolled back.
func generation(t *testing.T, u *users.User) string {
	t.Helper()
	found, err := filepath.Glob(filepath.Join(u.Data(), "sandboxes", "*", "generation-*"))
	require.NoError(t, err)
	require.Len(t, found, 1)
	return found[0]
}

// nameTurnHost does what run does for an agent.
func nameTurnHost(t *testing.T, u *users.User, host string) {
	directory, err := os.Open(generation(t, u)) // its path is too long for an address
	require.NoError(t, err)
	defer directory.Close()
	dial := func(context.Context) (net.Conn, error) {
		return net.Dial("unix", fmt.Sprintf("/proc/self/fd/%d/socket", directory.Fd()))
	}
	device, err := client.Dial(t.Context(), client.Endpoint{Dialer: dial}, client.Options{})
	require.NoError(t, err)
	defer device.Close()
	found, err := device.SessionFind(t.Context(), &eipv1.SessionFindParams{Name: "a13n-sandbox"})
	require.NoError(t, err)
	_, err = device.JoinSession(found.GetSession()).HistoryStart(t.Context(), &eipv1.HistoryStartParams{Workspace: "/workspace", TurnHosts: []string{host}})
	require.NoError(t, err)
}

func TestWhatEndsAStep(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Single)
	const key = "the-real-key-of-the-model"
	u.Env = append(u.Env, "MODEL="+key)
	connect(t, u).Web.HandleFunc("model.test/", func(w http.ResponseWriter, _ *http.Request) {
		printed, _ := u.Command("log", "box").CombinedOutput() // the test reads it
		_, _ = w.Write(printed)
	})
	project := newProject(t, u)
	u.Run("create", "box", "--image", "host", "--copy", project, "--secret", "MODEL:model.test")
	seen := 1
	news := func() []string {
		labels := logOf(t, u, "box").labels()
		defer func() { seen = len(labels) }()
		return labels[seen:]
	}

	u.Run("exec", "box", "--", "touch", "a b", key)
	u.Run("exec", "box", "--", "true")
	u.Fail("exec", "box", "--", "sh", "-c", "rm *real*; false")
	u.Run("cp", u.WriteFile("note", "text", 0o644), "box:.")
	shell := u.Command("shell", "box")
	shell.Stdin = strings.NewReader("rm note")
	require.NoError(t, shell.Run())
	require.Equal(t, []string{
		`command touch "a b" $MODEL`, `command sh -c "rm *real*; false"`, "command cp " + u.Home + "/note box:.", "command shell",
	}, news())

	nameTurnHost(t, u, "model.test")
	require.Contains(t, u.Sh("box", "touch before; curl -sS https://model.test/; touch after"), "a turn of the agent's\n", "it was recorded before the model heard")
	require.Len(t, news(), 2)

	u.Fail("exec", "box", "--", "curl", "-sS", "http://other.test/")
	u.Run("stop", "box")
	require.Regexp(t, `since then\n +denied other.test\n$`, u.Run("log", "box"))
	u.Sh("box", "rm after")
	steps := logOf(t, u, "box").Steps
	require.Equal(t, []string{"other.test"}, steps[len(steps)-1].Denied)
	news()

	require.Equal(t, "0 0 0 0\n", u.Sh("box", `exec 2>&1; step=/run/a13n-envd/step
		touch 1; echo '{"tool": ' | $step --tool tool; a=$?
		touch 2; $step --unknown; b=$?
		touch 3; $step --help; c=$?
		touch 4; $step --label "$(printf '\033[2J\377')"; echo $a $b $c $?`))
	require.Equal(t, append(slices.Repeat([]string{"tool a tool call"}, 3), "tool \x1b[2J\ufffd"), news())
	require.NotContains(t, u.Run("log", "box"), "\x1b")

	// The ration is 200, and one more every two seconds. The last hook may get one, so a change follows it.
	u.Sh("box", "for i in $(seq 300); do /run/a13n-envd/step; echo $i >count; done")
	flood := news()
	require.Less(t, len(flood), 300)
	require.True(t, strings.HasPrefix(flood[len(flood)-1], "command "), "the rest of the changes have a step")

	inProject := u.Command("undo", "--to", "0")
	inProject.Dir = project + "/src"
	said, err := inProject.CombinedOutput()
	require.NoError(t, err, "%s", said)
	require.Equal(t, "package.json\nsrc\n", u.Sh("box", "ls"))
	require.Contains(t, u.Fail("undo", "box"), "start")
	require.Contains(t, u.Fail("undo", "box", "--to", "999"), "there is no step 999")

	u.Sh("box", "exec 3>database; echo row >&3; sleep 1000000 >/dev/null 2>&1 &")
	require.Regexp(t, `(?s)nothing was changed.*\) has /workspace/database open for writing.*--kill`, u.Fail("undo", "box"))
	require.Contains(t, u.Run("undo", "box", "--kill"), "Ended ")
	require.Equal(t, "package.json\nsrc\n", u.Sh("box", "ls"))
}

func TestASandboxWithoutAProjectGetsStepsWithOne(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Range)
	u.Run("create", "box", "--image", imagetest.BusyBox(t), "--network", "none")
	for _, command := range []string{"log", "undo", "redo"} {
		require.Contains(t, u.Fail(command, "box"), `the sandbox "box" keeps no steps`)
	}
	u.Run("checkpoint", "box", "empty")
	u.Sh("box", "test ! -e /run/a13n-envd/step; touch later")
	u.Run("rollback", "box", "empty", "--yes")
	running := u.Command("exec", "box", "--", "sh", "-c", "echo; exec sleep 1000000")
	started, err := running.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, running.Start())
	_, err = started.Read(make([]byte, 1))
	require.NoError(t, err)
	require.Regexp(t, `(?s)these still run:.*sleep 1000000.*--kill`, u.Fail("undo", "box"))
	require.Contains(t, u.Run("undo", "box", "--kill"), "Took back the rollback")
	require.Error(t, running.Wait())
	require.Equal(t, "later\n", u.Sh("box", "ls"))

	u.Run("reset", "box", "--yes", "--copy", newProject(t, u))
	u.Sh("box", "rm -r src; /run/a13n-envd/step --label gone")
	require.Equal(t, []string{"start the start", "tool gone"}, logOf(t, u, "box").labels())
	u.Run("rollback", "box", "empty", "--yes")
	u.Fail("diff", "box") // or it would show the whole project as removed
	u.Run("reset", "box", "--yes")
	require.Equal(t, []string{"start the start"}, logOf(t, u, "box").labels())
	require.Contains(t, u.Fail("undo", "box"), "start", "a reset leaves no rollback to take back")
}
