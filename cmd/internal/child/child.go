// Package child starts and ends other programs, in the way that each system has for it.
package child

import (
	"os/exec"
)

// StartJanitor starts cmd as a process that outlives a kill of this one. It reads its stdin: a line
// dismisses it, and an end before that means that this process has died. dismiss waits for it.
func StartJanitor(cmd *exec.Cmd) (dismiss func(), _ error) {
	Detach(cmd)
	lease, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	return func() {
		// If either fails, it has ended.
		_, _ = lease.Write([]byte("\n"))
		_ = cmd.Wait()
	}, nil
}
