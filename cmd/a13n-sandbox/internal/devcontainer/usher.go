package devcontainer

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"a13n-sandbox/cmd/internal/plan"
)

// An usher is a shell in the container, beside the command. It does what `devcontainer exec`
// cannot: it keeps variables out of every argv, tells when the command starts, and signals it.
type usher struct {
	shell  *exec.Cmd
	orders io.WriteCloser
	says   *bufio.Reader
	// script is the path of what starts the command.
	script string
}

// What Linux takes in one variable, and in all.
const maxVariableBytes, maxEnvironmentBytes = 128 << 10, 6 << 20

// usherScript takes the command's directory, and what to say if that is missing. It says the script's path.
const usherScript = `[ -d %[1]s ] || { printf '%%s\n' %[2]s; exit; }
own=$(mktemp -d /dev/shm/a13n-sandbox.XXXXXX 2>/dev/null || mktemp -d) && mkfifo "$own/gate" && echo "$own/start" || exit
`

// writeScript takes the text of the script. It says "written", and later "started".
const writeScript = `printf %%s %s >"$own/start" && echo written || exit
read -r pid <"$own/gate" && echo started && : >"$own/gate"
`

// startUsher returns once the script has a path. The usher ends with ctx, or with the container.
func (c *container) startUsher(ctx context.Context, directory string) (_ *usher, err error) {
	var complaint tail
	u := &usher{shell: c.engine.Command(ctx, "exec", "--interactive", "--user="+c.made.User, c.made.ID, "/bin/sh")}
	u.shell.Stderr = &complaint
	if u.orders, err = u.shell.StdinPipe(); err != nil {
		return nil, err
	}
	says, err := u.shell.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := u.shell.Start(); err != nil {
		return nil, err
	}
	u.says = bufio.NewReaderSize(says, maxVariableBytes)
	fmt.Fprintf(u.orders, usherScript, quote(directory), quote("there is no directory "+plan.Quote(directory))) // a failure shows in the answer
	if u.script = u.hear(); !strings.HasPrefix(u.script, "/") {
		_ = u.orders.Close()
		_ = u.shell.Wait()
		return nil, fmt.Errorf("in the dev container: %s%s", u.script, complaint.lastLines(5))
	}
	return u, nil
}

// readEnvironment returns the variables in the file that saveEnvironment has left.
func (u *usher) readEnvironment() (map[string]string, error) {
	fmt.Fprintln(u.orders, `cat "$own/start.environment"; printf '\0'`) // a failure shows in the answer
	variables := map[string]string{}
	for left := maxEnvironmentBytes; ; {
		entry, err := u.says.ReadSlice(0)
		if left -= len(entry); err != nil || left < 0 {
			return nil, errors.New("the dev container did not tell its variables")
		} else if len(entry) == 1 {
			return variables, nil
		}
		if name, value, _ := strings.Cut(string(entry[:len(entry)-1]), "="); name != "" {
			variables[name] = value
		}
	}
}

// write returns once the script is in place.
func (u *usher) write(script string) error {
	fmt.Fprintf(u.orders, writeScript, quote(script)) // a failure shows in the answer
	if u.hear() != "written" {
		return errors.New("cannot write the command's script in the dev container")
	}
	return nil
}

// hear returns the usher's next line, or "" once it has ended.
func (u *usher) hear() string {
	line, _ := u.says.ReadSlice('\n')
	return strings.TrimSuffix(string(line), "\n")
}

// signal reaches the command's process group, which the engine makes for each exec.
func (u *usher) signal(name string) error {
	_, err := fmt.Fprintf(u.orders, "kill -%[1]s -\"$pid\" || kill -%[1]s \"$pid\"\n", name)
	return err
}
