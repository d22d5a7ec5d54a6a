//go:build linux

package limits

import (
	"fmt"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/pen"
)

func TestMain(m *testing.M) { harness.Main(m) }

// Scripts that go far past any limit of these tests.
const (
	storm = `f() { if [ $1 -gt 0 ]; then f $(($1-1)) & f $(($1-1)) & wait; else sleep 600; fi; }; f 7`
	hog   = `dd if=/dev/zero of=/dev/null bs=400M count=1; sleep 600`
	spin  = `while :; do :; done & while :; do :; done`
	flood = `yes`
)

// penned starts a daemon in p, after some lines of shell. Root's gets a PID namespace of its own.
func penned(t *testing.T, p *pen.Pen, config harness.Config, prelude ...string) harness.Config {
	t.Helper()
	if !config.Ordinary {
		config.Attributes = syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
		prelude = slices.Insert(prelude, 0, "mount -t proc proc /proc")
	}
	config.Extensions, config.Carrier = true, harness.Stdio
	return p.Around(t, config, prelude...)
}

// A setting is one of the ways in which a daemon with limits is run.
type setting struct {
	name               string
	confined, ordinary bool
}

var (
	asRoot   = setting{name: "root"}
	settings = []setting{asRoot, {"confined", true, false}, {"ordinary", true, true}}
)

// open returns a Session with limits, which are JSON. Its daemon must leave no cgroup of a Session.
func (s setting) open(t *testing.T, limits string, prelude ...string) (*harness.Session, *pen.Pen) {
	t.Helper()
	p := pen.New(t)
	if s.ordinary {
		p.Delegate(t)
	}
	t.Cleanup(func() { require.Empty(t, p.Holds("a13n-envd-*")) })
	json := fmt.Sprintf(`{"confinement":{"read_only_root":%t,"limits":{%s}}}`, s.confined, limits)
	config := harness.Config{JSON: json, Ordinary: s.ordinary}
	if s.confined {
		config.Env = []string{"A13N_ENVD_DEFAULT_WORKING_DIRECTORY=/"} // the workspace is in /tmp, which is hidden
	}
	return harness.Open(t, penned(t, p, config, prelude...)), p
}

func inEachSetting(t *testing.T, test func(*testing.T, setting)) {
	for _, s := range settings {
		t.Run(s.name, func(t *testing.T) { test(t, s) })
	}
}

// A bound sets one of a command's limits.
type bound func(*eipv1.CommandLimits)

func processes(n uint64) bound { return func(l *eipv1.CommandLimits) { l.ProcessCount = &n } }
func memory(n uint64) bound    { return func(l *eipv1.CommandLimits) { l.MemoryBytes = &n } }
func cpuTime(n uint64) bound   { return func(l *eipv1.CommandLimits) { l.CpuTimeMs = &n } }
func wallTime(n uint64) bound  { return func(l *eipv1.CommandLimits) { l.WallTimeMs = &n } }

var roomy = []bound{processes(100), memory(256 << 20), cpuTime(600_000)}

func sh(script string, bounds ...bound) *eipv1.CommandRequest {
	request := harness.Sh(script)
	request.Limits = new(eipv1.CommandLimits)
	for _, set := range bounds {
		set(request.Limits)
	}
	return request
}

// requireStopped runs a command, which must end at a limit and say so.
func requireStopped(t *testing.T, s *harness.Session, request *eipv1.CommandRequest, limit eipv1.Limit_Enum) *eipv1.ProcessInfo {
	t.Helper()
	process := s.Await(t, s.Spawn(t, request))
	status := process.GetStatus()
	require.Equal(t, limit.String(), status.GetLimit().String(), "%v", process)
	want := map[eipv1.Limit_Enum]string{eipv1.Limit_WALL_TIME: "TIMED_OUT TIMEOUT", eipv1.Limit_OUTPUT: "FAILED OUTPUT_LIMIT"}[limit]
	if want == "" {
		want = "SIGNALED SIGNAL"
		require.Equal(t, eipv1.Signal_KILL, status.GetSignal())
	}
	require.Equal(t, want, fmt.Sprint(status.GetPhase(), status.GetTerminationReason()))
	require.Equal(t, eipv1.Cleanup_COMPLETE, status.GetCleanup())
	return process
}

func requireRefused(t *testing.T, s *harness.Session, request *eipv1.CommandRequest, kind eipv1.ErrorType_Enum, words string) {
	t.Helper()
	_, err := s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: request})
	require.ErrorContains(t, err, words)
	require.Equal(t, kind.String(), wire.TypeOf(err).String())
}
