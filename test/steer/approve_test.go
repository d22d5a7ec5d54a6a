//go:build linux

package steer

import (
	"bufio"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

func TestAWaitingCurlFollowsTheAnswer(t *testing.T) {
	u, mocks := newUser(t)
	require.Contains(t, u.Run("create", "box", "--image", "host", "--ask=10m"), "wait up to 10m0s")
	require.Equal(t, "[]\n", u.Run("approve", "box", "--list", "--json"))
	require.Contains(t, u.Fail("approve", "box", "yes.test"), "no question")

	waiting := start(t, u, curl("box", "https://yes.test/hello/")...)
	var questions []struct {
		Host string
		Port int
	}
	require.NoError(t, json.Unmarshal([]byte(u.Run("approve", "box", "--list", "--json", "--wait")), &questions))
	require.Equal(t, "[{yes.test 443}]", fmt.Sprint(questions))
	require.Empty(t, mocks.HeardOf("yes.test"), "not even the lookup")
	u.Run("approve", "box", "yes.test")
	waiting.await("hello")
	require.NoError(t, waiting.Wait())
	require.Contains(t, u.Run("audit", "box", "--result", "approved"), "yes.test")

	waiting = start(t, u, curl("box", "https://no.test/hello/")...)
	u.Run("approve", "box", "no.test", "--no", "--wait")
	waiting.await("refused by an approver")
	require.Error(t, waiting.Wait())
	require.Empty(t, mocks.HeardOf("no.test"))

	waiting = start(t, u, curl("box", "https://always.test/hello/")...)
	person := u.Command("approve", "box", "--wait")
	terminal, err := pty.Start(person)
	require.NoError(t, err)
	defer terminal.Close()
	running{t, person, bufio.NewScanner(terminal)}.await("A connection to always.test, port 443, waits")
	_, err = fmt.Fprint(terminal, "\nyes\na\n") // only the last is an answer
	require.NoError(t, err)
	require.NoError(t, person.Wait())
	waiting.await("hello")
	require.Contains(t, u.Run("network", "box"), "network: only always.test\n")
}

func TestAQuestionThatNobodyAnswersIsANo(t *testing.T) {
	u, mocks := newUser(t)
	u.Run("create", "box", "--image", "host", "--ask=50ms")
	require.Contains(t, u.Fail(curl("box", "https://late.test/hello/")...), "not approved in time")
	require.Empty(t, mocks.HeardOf("late.test"))
}

func TestACallOnAnyDaemonIsShownAndAnsweredByItsID(t *testing.T) {
	u, _ := newUser(t)
	url := "--url=unix://" + u.Home + "/socket"
	daemon := *u
	daemon.CLI, daemon.Env = harness.Binary(t, "a13n-envd"), slices.Concat(u.Env, []string{
		"A13N_ENVD_TRANSPORT=grpc", "A13N_ENVD_GRPC_SOCKET=" + u.Home + "/socket", "A13N_ENVD_FULL_CONTROL=true",
		"A13N_ENVD_PERMISSIONS_ASK=process.start", "A13N_ENVD_APPROVAL_BY_HOSTS=true", "A13N_ENVD_EGRESS_MODE=deny", // which confines Sessions, so that none can answer
	})
	start(t, &daemon).await("serving on")
	require.Eventually(t, func() bool { return u.Command("approve", url).Run() == nil }, time.Minute, 10*time.Millisecond)

	waiting := start(t, u, "exec", url, "--", "/bin/echo", "ran\u202e")
	shown := u.Run("approve", url, "--list", "--wait")
	require.Regexp(t, `(?s)A call of process.start .*params: .*/bin/echo.*rule: .*principal: `, shown)
	require.NotContains(t, shown, "\u202e")
	id := regexp.MustCompile(`ID (\w+)`).FindStringSubmatch(shown)[1]
	require.Contains(t, u.Fail("approve", url, id, "--always"), "once or no")
	u.Run("approve", url, id)
	waiting.await("ran")
}
