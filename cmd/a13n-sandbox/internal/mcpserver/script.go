package mcpserver

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/route"
	"a13n-sandbox/proto/client"
)

// longestArgument is what Linux takes in one argument, and in one variable with its name.
const longestArgument = 128<<10 - 1

// scriptReader runs a script of so many bytes from the start of stdin, and leaves it the rest.
// It is one line, so that line numbers hold, and its variable is the one that `bash -c` sets.
const scriptReader = `LC_ALL=C IFS= read -r -N %d BASH_EXECUTION_STRING || exit 125; %seval -- "$BASH_EXECUTION_STRING"`

func (l launch) scriptIsLong() bool { return len(l.Command) > longestArgument }

func (l launch) argv() []string {
	switch {
	case l.Command == "":
		return l.Argv
	case l.Require == route.UntrustedWindows:
		return []string{"powershell.exe", "-NoProfile", "-ExecutionPolicy", "Bypass", "-Command", l.Command}
	case !l.scriptIsLong() || l.onlyPlans():
		return []string{"bash", "-c", "--", l.Command}
	case l.Stdin == "":
		return []string{"bash", "-c", fmt.Sprintf(scriptReader, len(l.Command), "exec </dev/null; ")}
	default:
		return []string{"bash", "-c", fmt.Sprintf(scriptReader, len(l.Command), "")}
	}
}

func (l launch) streams(stdout, stderr io.Writer) client.Streams {
	streams := client.Streams{Stdout: stdout, Stderr: stderr}
	if l.scriptIsLong() {
		streams.Stdin = strings.NewReader(l.Command + l.Stdin)
	} else if l.Stdin != "" {
		streams.Stdin = strings.NewReader(l.Stdin)
	}
	return streams
}

// checkSizes refuses what no route could start, before a sandbox is made for it.
func (l launch) checkSizes() error {
	const remedy = "Linux takes less than 128 KiB: pass it by stdin, or in a file"
	if strings.ContainsRune(l.Command, 0) {
		return errors.New("command cannot contain NUL")
	}
	for i, argument := range l.Argv {
		if len(argument) > longestArgument {
			return fmt.Errorf("argv[%d] has %d bytes, and %s", i, len(argument), remedy)
		}
	}
	for name, value := range l.Env {
		if size := len(name) + len("=") + len(value); size > longestArgument {
			return fmt.Errorf("the variable %.100q in env has %d bytes, and %s", name, size, remedy)
		}
	}
	return nil
}
