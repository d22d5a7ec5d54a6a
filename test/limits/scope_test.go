//go:build linux

package limits

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/pen"
)

// A terminal is a cgroup that an ordinary account can write, with a program in it that is none of ours.
type terminal struct {
	// account stands for the cgroup that holds all of the account's.
	account, own *pen.Pen
	bystander    *exec.Cmd
	// runtime is its XDG_RUNTIME_DIR.
	runtime string
}

func newTerminal(t *testing.T, name string) terminal {
	account := pen.New(t)
	if !account.V2 {
		t.Skip("on cgroup v1 no process is moved, and systemd delegates nothing to an ordinary account")
	}
	account.Delegate(t)
	require.NoError(t, os.WriteFile(account.Directories[0]+"/cgroup.subtree_control", []byte("+pids +memory +cpu"), 0))
	own := childOf(t, account, name)
	return terminal{account, own, startIn(t, own, exec.Command("sleep", "600")), harness.Directory(t)}
}

func childOf(t *testing.T, parent *pen.Pen, name string) *pen.Pen {
	child := &pen.Pen{V2: true, Directories: []string{filepath.Join(parent.Directories[0], name)}}
	require.NoError(t, os.Mkdir(child.Directories[0], 0o755))
	child.Delegate(t)
	return child
}

func startIn(t *testing.T, p *pen.Pen, cmd *exec.Cmd) *exec.Cmd {
	account, attributes := harness.Unprivileged(t), p.Around(t, harness.Config{}).Attributes
	attributes.Credential = &syscall.Credential{Uid: uint32(account.UID), Gid: uint32(account.GID)}
	cmd.SysProcAttr = &attributes
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	return cmd
}

func (m terminal) startSystemd(t *testing.T) {
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		harness.Lacks(t, "systemd")
	}
	require.NoError(t, os.WriteFile(m.runtime+"/default.target", []byte("[Unit]\n"), 0o644))
	cmd := exec.Command("systemd", "--user", "--log-target=console")
	cmd.Env = []string{"XDG_RUNTIME_DIR=" + m.runtime, "HOME=" + m.runtime, "SYSTEMD_UNIT_PATH=" + m.runtime, "SYSTEMD_GENERATOR_PATH=/none"}
	log := harness.NewLog(t)
	cmd.Stdout, cmd.Stderr = log, log
	startIn(t, childOf(t, m.account, "init.scope"), cmd)
	harness.Until(t, "systemd listens", func() bool {
		sockets, _ := os.ReadFile("/proc/net/unix")
		return strings.Contains(string(sockets), m.runtime+"/systemd/private")
	})
}

func (m terminal) limited(t *testing.T) harness.Config {
	return penned(t, m.own, harness.Config{
		Ordinary: true,
		Env:      []string{"A13N_ENVD_DEFAULT_WORKING_DIRECTORY=/", "XDG_RUNTIME_DIR=" + m.runtime},
		JSON:     `{"confinement":{"read_only_root":true,"limits":{"memory_bytes":50000000}}}`,
	})
}

func (m terminal) requireRefusal(t *testing.T, cause string) {
	launch := harness.Prepare(t, m.limited(t))
	require.Error(t, launch.Cmd.Run())
	require.Contains(t, launch.Log.String(), cause)
	m.requireUntouched(t)
}

func (m terminal) requireUntouched(t *testing.T) {
	require.Empty(t, m.own.Holds("*"))
	members, err := os.ReadFile(m.own.Directories[0] + "/cgroup.procs")
	require.NoError(t, err)
	require.Equal(t, fmt.Sprintln(m.bystander.Process.Pid), string(members))
}

func TestLimitsInATerminalsScopeGetAScopeOfTheirOwn(t *testing.T) {
	m := newTerminal(t, "terminal.scope")
	m.requireRefusal(t, "is not delegated")

	m.startSystemd(t)
	s := harness.Open(t, m.limited(t))
	requireStopped(t, s, sh(hog), eipv1.Limit_MEMORY)
	require.Len(t, m.account.Holds("a13n-envd-*.scope"), 1)
	m.requireUntouched(t)

	// Leaving the scope would lift this.
	require.NoError(t, os.WriteFile(m.own.Directories[0]+"/memory.max", []byte("500M"), 0))
	m.requireRefusal(t, "is not delegated")
}

func TestAnotherProgramsProcessIsNeverMoved(t *testing.T) {
	newTerminal(t, "shared").requireRefusal(t, `("sleep"), which would have to be moved`)
}
