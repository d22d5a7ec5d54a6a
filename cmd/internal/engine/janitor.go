package engine

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"a13n-sandbox/cmd/internal/child"
)

const (
	// removal takes the start of some containers' names.
	removal = `for id in $("$0" container ls --all --quiet --filter=name="$1"); do "$0" rm --force --volumes "$id"; done`
	// janitorArgument has this program do the same on Windows, which has no such shell.
	janitorArgument = "remove-containers-on-kill"
)

// StartJanitor starts a process that outlives a SIGKILL of this one, and then runs a shell's command, in which $0 is the engine and $1 the argument.
func (e *Engine) StartJanitor(command, argument string) (dismiss func(), _ error) {
	return startJanitor(exec.Command("/bin/sh", "-c", "read -r _ || "+command, e.Program, argument))
}

// RemoveOnKill has the containers whose names start with prefix removed, if this process dies before dismiss.
func (e *Engine) RemoveOnKill(prefix string) (dismiss func(), _ error) {
	if runtime.GOOS != "windows" {
		return e.StartJanitor(removal, prefix)
	}
	self, _ := os.Executable() // without it, the start fails
	return startJanitor(exec.Command(self, janitorArgument, e.Program, prefix))
}

func startJanitor(cmd *exec.Cmd) (dismiss func(), err error) {
	if dismiss, err = child.StartJanitor(cmd); err != nil {
		return nil, fmt.Errorf("start the process that would remove the container: %w", err)
	}
	return dismiss, nil
}

// Dispatch does the work of [Engine.RemoveOnKill] and exits, if this process was started for that. It comes first in main.
func Dispatch() {
	if runtime.GOOS != "windows" || len(os.Args) != 4 || os.Args[1] != janitorArgument {
		return
	}
	if dismissed, _ := os.Stdin.Read(make([]byte, 1)); dismissed == 0 {
		// Nobody is left to hear of a failure.
		e, ctx := &Engine{Program: os.Args[2]}, context.Background()
		listed, _ := e.Run(ctx, "container", "ls", "--all", "--quiet", "--filter=name="+os.Args[3])
		for id := range strings.FieldsSeq(listed) {
			_, _ = e.Run(ctx, "rm", "--force", "--volumes", id)
		}
	}
	os.Exit(0)
}
