package identity

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestAnAccountHasTheGroupsOfALogin(t *testing.T) {
	const (
		passwd = "#old:x:1000:1000::/old:/bin/sh\nbroken\nann:x:1000:1000:Ann:/home/ann:/bin/bash\r\n"
		group  = "sudo:x:27:bob,ann\r\nother:x:28:anna\nown:x:50:ann\naudio:x:29:ann"
	)
	accounts := Accounts{passwd, group}
	ann := func(gid uint32, groups ...uint32) *Account {
		return &Account{UID: 1000, GID: gid, Groups: groups, Name: "ann", Home: "/home/ann", Shell: "/bin/bash"}
	}
	require.Equal(t, ann(50, 27, 29, 50), accounts.ByID(1000, 50))
	require.Equal(t, &Account{UID: 1001, GID: 50, Groups: []uint32{50}, Home: "/"}, accounts.ByID(1001, 50))

	for user, want := range map[string]*Account{
		"ann":       ann(1000, 27, 29, 50, 1000),
		"1000":      ann(1000, 27, 29, 50, 1000),
		"ann:other": ann(28, 28),
		"ann:7":     ann(7, 7),
		"root":      {Groups: []uint32{0}, Home: "/"},
		"7":         {UID: 7, Groups: []uint32{0}, Home: "/"},
	} {
		got, err := accounts.Find(user)
		require.NoError(t, err, user)
		require.Equal(t, want, got, user)
	}
	for user, cause := range map[string]string{
		"anna": "no account", "#old": "no account", "-1": "no account", "4294967295": "no account", "4294967296": "no account",
		"ann:ann": "no group", "ann:4294967295": "no group", "ann:own:own": "no group", "": "not NAME", ":own": "not NAME", "ann:": "not NAME",
	} {
		_, err := accounts.Find(user)
		require.ErrorContains(t, err, cause, user)
	}
}

func TestCommandsInheritNothingOfTheDaemonsOwn(t *testing.T) {
	env := Inherit([]string{
		"A=first=1", "A=second", "HOME=/root", "a13n_envd_token=x", "EIP_X=x", "OTEL_EXPORTER_OTLP_HEADERS=x", "a.b=x", "=x", "\xff=x", "B=\xff", "bare",
	}, &Account{Name: "ann", Home: "/home/ann"})
	require.Equal(t, []string{"A=first=1", "HOME=/home/ann", "LOGNAME=ann", "SHELL=/bin/sh", "USER=ann", "a.b=x"}, env.Entries())
}

// inChild reports whether this is the process in which the test may change its
// rights. If not, it runs the test in such a one.
func inChild(t *testing.T) bool {
	t.Helper()
	const variable = "IDENTITY_TEST_CHILD"
	if os.Getenv(variable) != "" {
		return true
	}
	if os.Geteuid() != 0 {
		require.NotEqual(t, "true", os.Getenv("CI"), "needs root")
		t.Skip("needs root")
	}
	child := exec.Command("/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"=1")
	printed, _ := child.CombinedOutput() // its exit may fail at writing coverage
	require.Contains(t, string(printed), "--- PASS: "+t.Name())
	return false
}

func TestBecomeChangesEveryThreadForGood(t *testing.T) {
	if !inChild(t) {
		return
	}
	require.NoError(t, JoinGroups([]uint32{4200, 4300}))
	require.NoError(t, Become(4100, 4200, []uint32{4200, 4300}))
	require.NoError(t, ForbidInspection())

	threads, _ := filepath.Glob("/proc/self/task/*/status")
	require.Greater(t, len(threads), 1)
	for _, thread := range threads {
		status, err := os.ReadFile(thread)
		require.NoError(t, err)
		for _, want := range []string{
			"Uid: 4100 4100 4100 4100 ", "Gid: 4200 4200 4200 4200 ", "Groups: 4200 4300 N", "CapPrm: 0000000000000000", "CapAmb: 0000000000000000",
		} {
			require.Contains(t, strings.Join(strings.Fields(string(status)), " "), want)
		}
	}
	require.ErrorIs(t, Become(0, 0, nil), unix.EPERM)
	require.ErrorContains(t, CheckSwitch(), "only root")
}

func TestBecomeFailsWhenCapabilitiesSurvive(t *testing.T) {
	if !inChild(t) {
		return
	}
	runtime.LockOSThread()
	require.NoError(t, unix.Prctl(unix.PR_SET_KEEPCAPS, 1, 0, 0, 0))
	require.NoError(t, JoinGroups([]uint32{4200}))
	require.ErrorContains(t, Become(4100, 4200, []uint32{4200}), "capabilities survived")
}

func TestNoNewPrivsReachesTheChildAndNoOtherGoroutine(t *testing.T) {
	if HasNoNewPrivs() {
		t.Skip("no_new_privs is set already")
	}
	for range 20 {
		var status []byte
		require.NoError(t, WithNoNewPrivs(func() (err error) {
			status, err = exec.Command("cat", "/proc/self/status").Output()
			return err
		}))
		require.Contains(t, string(status), "NoNewPrivs:\t1")
		require.False(t, HasNoNewPrivs())
	}
}
