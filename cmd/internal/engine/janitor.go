package engine

import (
	"fmt"
	"os/exec"
	"syscall"
)

// StartJanitor starts a process that outlives a SIGKILL of this one, and then runs a shell's command, in which $0 is the engine and $1 the argument.
func (e *Engine) StartJanitor(command, argument string) (dismiss func(), _ error) {
	janitor := exec.Command("/bin/sh", "-c", "read -r _ || "+command, e.Program, argument)
	janitor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	lease, err := janitor.StdinPipe()
	if err == nil {
		err = janitor.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the process that would remove the container: %w", err)
	}
	return func() {
		// If either fails, it has ended.
		_, _ = lease.Write([]byte("\n"))
		_ = janitor.Wait()
	}, nil
}
