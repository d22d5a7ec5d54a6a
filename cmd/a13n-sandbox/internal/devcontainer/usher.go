package devcontainer

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os/exec"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/plan"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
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

// usherScript takes the command's directory, the text of its script, and what to say if that directory is missing.
// It says the script's path, and later "started".
const usherScript = `[ -d %[1]s ] || { printf '%%s\n' %[3]s; exit; }
own=$(mktemp -d /dev/shm/a13n-sandbox.XXXXXX 2>/dev/null || mktemp -d) && mkfifo "$own/gate" || exit
printf %%s %[2]s >"$own/start" && echo "$own/start" || exit
read -r pid <"$own/gate" && echo started && : >"$own/gate"
`

// startScript waits for the usher to have spoken, and leaves no file of theirs.
const startScript = `command . "$0.environment"
echo $$ >"${0%/*}/gate"; read -r _ <"${0%/*}/gate"; rm -r "${0%/*}"
`

// startUsher returns once the script is in place. The usher ends with ctx, or with the container.
func (c *container) startUsher(ctx context.Context) (*usher, error) {
	variables, err := c.command.Environment()
	if err != nil {
		return nil, err
	}
	directory := run.Resolve(c.made.Workspace, c.command.Directory)
	script := startScript + "cd " + quote(directory) + " || exit 125\n"
	for name, value := range variables {
		script += "export " + quote(name+"="+value) + "\n"
	}
	script += "exec "
	if strings.HasPrefix(c.command.Argv[0], "-") {
		script += "env -- " // bash's exec would take it for an option, and dash's knows no --
	}
	script += quote(c.command.Argv...) + "\n"
	if strings.ContainsRune(script, 0) {
		return nil, fmt.Errorf("an argument or a variable of %q has a NUL in it", c.command.Argv[0])
	}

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
	u.says = bufio.NewReader(says)
	fmt.Fprintf(u.orders, usherScript, quote(directory), quote(script), quote("there is no directory "+plan.Quote(directory))) // a failure shows in the answer
	if u.script = u.hear(); !strings.HasPrefix(u.script, "/") {
		_ = u.orders.Close()
		_ = u.shell.Wait()
		return nil, fmt.Errorf("in the dev container: %s%s", u.script, complaint.lastLines(5))
	}
	return u, nil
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

// quote makes words of the shell out of any text.
func quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
