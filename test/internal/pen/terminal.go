//go:build linux

package pen

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// A Terminal is a cgroup v2 that an account can write, with a program in it that is none of ours.
type Terminal struct {
	// All stands for the cgroup that holds all of the account's.
	All, Own *Pen
	// Runtime is its XDG_RUNTIME_DIR.
	Runtime string

	account   harness.Account
	bystander *exec.Cmd
}

// NewTerminal skips the test on v1.
func NewTerminal(t testing.TB, name string, account harness.Account) *Terminal {
	t.Helper()
	m := &Terminal{All: New(t), Runtime: harness.Directory(t), account: account}
	if !m.All.V2 {
		t.Skip("on cgroup v1 no process is moved, and systemd delegates nothing to an ordinary account")
	}
	m.All.delegateTo(t, account)
	require.NoError(t, os.Chown(m.Runtime, account.UID, account.GID))
	require.NoError(t, os.WriteFile(m.All.Directories[0]+"/cgroup.subtree_control", []byte("+pids +memory +cpu"), 0))
	m.Own, m.bystander = m.child(t, name), exec.Command("sleep", "600")
	m.start(t, m.Own, m.bystander)
	return m
}

func (m *Terminal) child(t testing.TB, name string) *Pen {
	child := &Pen{V2: true, Directories: []string{filepath.Join(m.All.Directories[0], name)}}
	require.NoError(t, os.Mkdir(child.Directories[0], 0o755))
	child.delegateTo(t, m.account)
	return child
}

func (m *Terminal) start(t testing.TB, p *Pen, cmd *exec.Cmd) {
	attributes := p.Around(t, harness.Config{}).Attributes
	attributes.Credential = &syscall.Credential{Uid: uint32(m.account.UID), Gid: uint32(m.account.GID)}
	cmd.SysProcAttr = &attributes
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
}

// StartSystemd runs the account's service manager in All.
func (m *Terminal) StartSystemd(t testing.TB) {
	t.Helper()
	if _, err := os.Stat("/run/systemd/system"); err != nil {
		harness.Lacks(t, "systemd")
	}
	require.NoError(t, os.WriteFile(m.Runtime+"/default.target", []byte("[Unit]\n"), 0o644))
	cmd := exec.Command("systemd", "--user", "--log-target=console")
	cmd.Env = []string{"XDG_RUNTIME_DIR=" + m.Runtime, "HOME=" + m.Runtime, "SYSTEMD_UNIT_PATH=" + m.Runtime, "SYSTEMD_GENERATOR_PATH=/none"}
	log := harness.NewLog(t)
	cmd.Stdout, cmd.Stderr = log, log
	m.start(t, m.child(t, "init.scope"), cmd)
	harness.Until(t, "systemd listens", func() bool {
		sockets, _ := os.ReadFile("/proc/net/unix")
		return strings.Contains(string(sockets), m.Runtime+"/systemd/private")
	})
}

// RequireUntouched fails unless Own has its one program, and nothing else.
func (m *Terminal) RequireUntouched(t testing.TB) {
	t.Helper()
	require.Empty(t, m.Own.Holds("*"))
	members, err := os.ReadFile(m.Own.Directories[0] + "/cgroup.procs")
	require.NoError(t, err)
	require.Equal(t, fmt.Sprintln(m.bystander.Process.Pid), string(members))
}
