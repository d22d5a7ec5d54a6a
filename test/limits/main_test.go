//go:build linux

package limits

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

const mountPoint = "/sys/fs/cgroup"

// Scripts that go far past any limit of these tests.
const (
	storm = `f() { if [ $1 -gt 0 ]; then f $(($1-1)) & f $(($1-1)) & wait; else sleep 600; fi; }; f 7`
	hog   = `dd if=/dev/zero of=/dev/null bs=400M count=1; sleep 600`
	spin  = `while :; do :; done & while :; do :; done`
	flood = `yes`
)

// A pen is a cgroup of the test's own to start daemons in. It bounds a storm
// that the daemon fails to, and shows what the daemon leaves.
type pen struct {
	v2          bool
	directories []string
}

func newPen(t *testing.T) *pen {
	t.Helper()
	harness.NeedRoot(t)
	name := "a13n-test-" + rand.Text()
	_, err := os.Stat(mountPoint + "/cgroup.controllers")
	p := &pen{v2: err == nil}
	if p.v2 {
		if err := os.WriteFile(mountPoint+"/cgroup.subtree_control", []byte("+pids +memory +cpu"), 0); err != nil {
			harness.Lacks(t, fmt.Sprint("cgroup controllers: ", err))
		}
		p.directories = []string{filepath.Join(mountPoint, name)}
	} else {
		memberships, err := os.ReadFile("/proc/self/cgroup")
		require.NoError(t, err)
		for line := range strings.Lines(string(memberships)) {
			fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
			if slices.Contains([]string{"pids", "memory", "cpu", "cpuacct", "cpu,cpuacct"}, fields[1]) {
				p.directories = append(p.directories, filepath.Join(mountPoint, fields[1], fields[2], name))
			}
		}
	}
	bounded := false
	for _, directory := range p.directories {
		if err := os.Mkdir(directory, 0o755); err != nil {
			harness.Lacks(t, fmt.Sprint("writable cgroups: ", err))
		}
		t.Cleanup(func() {
			for _, path := range slices.Backward(cgroupsFrom(directory)) {
				harness.Until(t, path+" is empty", func() bool { return os.Remove(path) == nil })
			}
		})
		bounded = os.WriteFile(directory+"/pids.max", []byte("1000"), 0) == nil || bounded
	}
	if !bounded {
		harness.Lacks(t, "the pids controller")
	}
	return p
}

func cgroupsFrom(directory string) (paths []string) {
	_ = filepath.WalkDir(directory, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// holds lists the cgroups in the pen whose names match a pattern.
func (p *pen) holds(pattern string) (paths []string) {
	for _, directory := range p.directories {
		for _, path := range cgroupsFrom(directory)[1:] {
			if matches, _ := filepath.Match(pattern, filepath.Base(path)); matches {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// delegate gives the pen to the unprivileged account, as systemd would.
func (p *pen) delegate(t *testing.T) {
	t.Helper()
	account := harness.Unprivileged(t)
	for _, directory := range p.directories {
		for _, name := range []string{".", "cgroup.procs", "cgroup.subtree_control"} {
			if p.v2 || name != "cgroup.subtree_control" {
				require.NoError(t, os.Chown(filepath.Join(directory, name), account.UID, account.GID))
			}
		}
	}
}

// config starts a daemon in the pen, after some lines of shell. Root's gets a PID namespace of its own.
func (p *pen) config(t *testing.T, config harness.Config, prelude ...string) harness.Config {
	t.Helper()
	var lines []string
	if !config.Ordinary {
		config.Attributes = syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
		lines = append(lines, "mount -t proc proc /proc")
	}
	for _, directory := range p.directories {
		if !p.v2 {
			lines = append(lines, "echo 0 >"+directory+"/cgroup.procs")
			continue
		}
		// Once a daemon has handed controllers down, processes live beside its Sessions.
		if rest := p.holds("a13n-envd.rest"); rest != nil {
			directory = rest[0]
		}
		home, err := os.Open(directory)
		require.NoError(t, err)
		t.Cleanup(func() { _ = home.Close() })
		config.Attributes.UseCgroupFD, config.Attributes.CgroupFD = true, int(home.Fd())
	}
	config.Launcher = []string{"/bin/sh", "-ec", strings.Join(slices.Concat(lines, prelude, []string{`exec "$0" "$@"`}), "\n")}
	config.Extensions, config.Carrier = true, harness.Stdio
	return config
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
func (s setting) open(t *testing.T, limits string, prelude ...string) (*harness.Session, *pen) {
	t.Helper()
	p := newPen(t)
	if s.ordinary {
		p.delegate(t)
	}
	t.Cleanup(func() { require.Empty(t, p.holds("a13n-envd-*")) })
	json := fmt.Sprintf(`{"confinement":{"read_only_root":%t,"limits":{%s}}}`, s.confined, limits)
	config := harness.Config{JSON: json, Ordinary: s.ordinary}
	if s.confined {
		config.Env = []string{"A13N_ENVD_DEFAULT_WORKING_DIRECTORY=/"} // the workspace is in /tmp, which is hidden
	}
	return harness.Open(t, p.config(t, config, prelude...)), p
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
