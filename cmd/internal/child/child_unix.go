//go:build unix

package child

import (
	"os"
	"os/exec"
	"syscall"
)

// SystemVariables are those without which a program cannot work as the user's.
var SystemVariables = []string{"HOME", "PATH", "TMPDIR"}

// Shield keeps the terminal's Ctrl-C from cmd, which gets a process group of its own.
func Shield(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} }

// Detach lets cmd outlive this program and its terminal.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }

// Terminate asks a process to end.
func Terminate(process *os.Process) error { return process.Signal(syscall.SIGTERM) }

// KillGroup kills a process that was started under [Shield], and all that it has started.
func KillGroup(process *os.Process) error { return syscall.Kill(-process.Pid, syscall.SIGKILL) }

// Run is cmd.Run, for a program that passes a request to end on to those that it has started.
func Run(cmd *exec.Cmd) error { return cmd.Run() }

// Shell returns the command that runs a line of the user's.
func Shell(line string) *exec.Cmd { return exec.Command("/bin/sh", "-c", line) }

// Become replaces this program by another. It returns only if that cannot be started.
func Become(program string, argv []string) error { return syscall.Exec(program, argv, os.Environ()) }
