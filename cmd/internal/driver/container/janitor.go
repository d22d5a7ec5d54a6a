package container

import (
	"fmt"
	"os/exec"
	"syscall"
)

// janitorScript takes the engine, and the start of some containers' names. It removes them if its input ends before a line does.
const janitorScript = `read -r _ || for id in $("$0" container ls --all --quiet --filter=name="$1"); do "$0" rm --force --volumes "$id"; done`

// startJanitor starts a process that outlives a SIGKILL of this one, and then removes the containers of the draft.
func (d *draft) startJanitor() (dismiss func(), _ error) {
	janitor := exec.Command("/bin/sh", "-c", janitorScript, d.driver.engine.Program, d.draftPrefix())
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
