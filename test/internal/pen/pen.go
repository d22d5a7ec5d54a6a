//go:build linux

// Package pen keeps a test's daemons in cgroups of the test's own.
package pen

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// MountPoint is where the cgroups are.
const MountPoint = "/sys/fs/cgroup"

// A Pen is a cgroup of the test's own to start daemons in. It bounds a storm
// that the daemon fails to, and shows what the daemon leaves.
type Pen struct {
	V2          bool
	Directories []string
}

// New returns a Pen for 1000 processes, which must be empty when the test ends.
func New(t testing.TB) *Pen {
	t.Helper()
	harness.NeedRoot(t)
	name := "a13n-test-" + rand.Text()
	_, err := os.Stat(MountPoint + "/cgroup.controllers")
	p := &Pen{V2: err == nil}
	if p.V2 {
		if err := os.WriteFile(MountPoint+"/cgroup.subtree_control", []byte("+pids +memory +cpu"), 0); err != nil {
			harness.Lacks(t, fmt.Sprint("cgroup controllers: ", err))
		}
		p.Directories = []string{filepath.Join(MountPoint, name)}
	} else {
		memberships, err := os.ReadFile("/proc/self/cgroup")
		require.NoError(t, err)
		for line := range strings.Lines(string(memberships)) {
			fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
			if slices.Contains([]string{"pids", "memory", "cpu", "cpuacct", "cpu,cpuacct"}, fields[1]) {
				p.Directories = append(p.Directories, filepath.Join(MountPoint, fields[1], fields[2], name))
			}
		}
	}
	for _, directory := range p.Directories {
		if err := os.Mkdir(directory, 0o755); err != nil {
			harness.Lacks(t, fmt.Sprint("writable cgroups: ", err))
		}
		t.Cleanup(func() {
			for _, path := range slices.Backward(cgroupsFrom(directory)) {
				harness.Until(t, path+" is empty", func() bool { return os.Remove(path) == nil })
			}
		})
	}
	if !p.LimitProcesses(1000) {
		harness.Lacks(t, "the pids controller")
	}
	return p
}

// LimitProcesses caps processes and threads, and reports whether it could.
func (p *Pen) LimitProcesses(count int) bool {
	return slices.ContainsFunc(p.Directories, func(directory string) bool {
		return os.WriteFile(directory+"/pids.max", []byte(strconv.Itoa(count)), 0) == nil
	})
}

// Processes counts the processes and threads in the Pen.
func (p *Pen) Processes() (count int) {
	for _, directory := range p.Directories {
		if current, err := os.ReadFile(directory + "/pids.current"); err == nil {
			count, _ = strconv.Atoi(strings.TrimSpace(string(current)))
		}
	}
	return count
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

// Holds lists the cgroups in the Pen whose names match a pattern.
func (p *Pen) Holds(pattern string) (paths []string) {
	for _, directory := range p.Directories {
		for _, path := range cgroupsFrom(directory)[1:] {
			if matches, _ := filepath.Match(pattern, filepath.Base(path)); matches {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// Delegate gives the Pen to the unprivileged account, as systemd would.
func (p *Pen) Delegate(t testing.TB) {
	t.Helper()
	p.delegateTo(t, harness.Unprivileged(t))
}

func (p *Pen) delegateTo(t testing.TB, account harness.Account) {
	for _, directory := range p.Directories {
		for _, name := range []string{".", "cgroup.procs", "cgroup.subtree_control"} {
			if p.V2 || name != "cgroup.subtree_control" {
				require.NoError(t, os.Chown(filepath.Join(directory, name), account.UID, account.GID))
			}
		}
	}
}

// Around returns config for a daemon that starts in the Pen, after some lines of shell.
func (p *Pen) Around(t testing.TB, config harness.Config, prelude ...string) harness.Config {
	t.Helper()
	var lines []string
	for _, directory := range p.Directories {
		if !p.V2 {
			lines = append(lines, "echo 0 >"+directory+"/cgroup.procs")
			continue
		}
		// Once a daemon has handed controllers down, processes live beside its Sessions.
		if rest := p.Holds("a13n-envd.rest"); rest != nil {
			directory = rest[0]
		}
		home, err := os.Open(directory)
		require.NoError(t, err)
		t.Cleanup(func() { _ = home.Close() })
		config.Attributes.UseCgroupFD, config.Attributes.CgroupFD = true, int(home.Fd())
	}
	config.Launcher = []string{"/bin/sh", "-ec", strings.Join(slices.Concat(lines, prelude, []string{`exec "$0" "$@"`}), "\n")}
	return config
}
