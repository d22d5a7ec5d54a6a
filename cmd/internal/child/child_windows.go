package child

import (
	"cmp"
	"errors"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// SystemVariables are those without which a program cannot work as the user's.
var SystemVariables = []string{
	"HOME", "PATH", "PATHEXT", "TEMP", "TMP", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "PROGRAMDATA", "PROGRAMFILES", "SYSTEMDRIVE", "SYSTEMROOT", "WINDIR",
}

// Without this, Windows looks for a program in the current directory first, where a sandbox may have put a git.exe.
func init() { _ = os.Setenv("NoDefaultCurrentDirectoryInExePath", "1") }

// addFlags keeps a command line that the caller has set.
func addFlags(cmd *exec.Cmd, flags uint32) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.CreationFlags |= flags
}

// Shield keeps the terminal's Ctrl-C from cmd, which gets a process group of its own.
func Shield(cmd *exec.Cmd) { addFlags(cmd, windows.CREATE_NEW_PROCESS_GROUP) }

// Detach lets cmd outlive this program and its terminal. It gets a hidden console, or each program that it starts would open a window.
func Detach(cmd *exec.Cmd) {
	addFlags(cmd, windows.CREATE_NEW_PROCESS_GROUP|windows.CREATE_NO_WINDOW)
	// An SSH server or an MCP client may have put this program in a job that ends with it.
	var job windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	err := windows.QueryInformationJobObject(0, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&job)), uint32(unsafe.Sizeof(job)), nil)
	if err == nil && job.BasicLimitInformation.LimitFlags&windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK != 0 {
		addFlags(cmd, windows.CREATE_BREAKAWAY_FROM_JOB)
	}
}

// Terminate kills a process, since Windows has no way to ask.
func Terminate(process *os.Process) error { return process.Kill() }

// KillGroup kills a process. Under [Run], all that it has started ends too.
func KillGroup(process *os.Process) error { return process.Kill() }

// Run is cmd.Run in a job, which ends all that cmd has started if cmd is cancelled or this program is killed.
func Run(cmd *exec.Cmd) error {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return os.NewSyscallError("CreateJobObject", err)
	}
	defer windows.CloseHandle(job) //nolint:errcheck // it is open
	if cmd.Cancel != nil {
		cmd.Cancel = func() error {
			_ = cmd.Process.Kill() // it may not be in the job yet
			return windows.TerminateJobObject(job, 1)
		}
	}
	if err := cmp.Or(setLimits(job, windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE|windows.JOB_OBJECT_LIMIT_BREAKAWAY_OK), cmd.Start()); err != nil {
		return err
	}
	// This fails for a process that has ended already.
	_ = cmd.Process.WithHandle(func(process uintptr) { _ = windows.AssignProcessToJobObject(job, windows.Handle(process)) })
	err = cmd.Wait()
	return cmp.Or(err, setLimits(job, 0)) // what it has left running on purpose stays
}

func setLimits(job windows.Handle, flags uint32) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = flags
	_, err := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	return os.NewSyscallError("SetInformationJobObject", err)
}

// Shell returns the command that runs a line of the user's.
func Shell(line string) *exec.Cmd {
	cmd := exec.Command(cmp.Or(os.Getenv("ComSpec"), "cmd.exe"))
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `cmd.exe /d /s /c "` + line + `"`}
	return cmd
}

// Become runs another program on this one's console, and exits as that does. It returns only if that cannot be started.
func Become(program string, argv []string) error {
	signal.Notify(make(chan os.Signal, 1), os.Interrupt) // Ctrl-C is the other program's
	cmd := &exec.Cmd{Path: program, Args: argv, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr}
	err := Run(cmd)
	if _, hasRun := errors.AsType[*exec.ExitError](err); hasRun || err == nil {
		os.Exit(cmd.ProcessState.ExitCode())
	}
	return err
}
