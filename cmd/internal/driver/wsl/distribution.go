package wsl

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/child"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/wincmd"
)

const (
	executable = "wsl.exe"
	// distributionVariable names the one to use.
	distributionVariable = "A13N_SANDBOX_WSL_DISTRIBUTION"
	// startPatience covers the boot of WSL's virtual machine.
	startPatience = 2 * time.Minute

	installRemedy = "run `wsl --install`"
	chooseRemedy  = "name one of WSL 2 in " + distributionVariable
)

// command starts nothing. An old wsl.exe ignores both variables.
func command(ctx context.Context, line string) *exec.Cmd {
	cmd := wincmd.Command(ctx, executable, line)
	cmd.Env, cmd.WaitDelay = append(cmd.Environ(), "WSL_UTF8=1", "WSL_DISABLE_WARNINGS=1"), time.Second
	child.Shield(cmd)
	return cmd
}

// output returns the stdout of a call that does not take long. stdin may be nil.
func output(ctx context.Context, line string, stdin io.Reader) ([]byte, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, startPatience, errSilent)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := command(ctx, line)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, &stdout, &stderr
	err := cmd.Run()
	if _, hasRun := errors.AsType[*exec.ExitError](err); hasRun {
		err = cmp.Or[error](context.Cause(ctx), parseFailure(cmd.ProcessState.ExitCode(), stdout.Bytes(), stderr.Bytes()))
	}
	return stdout.Bytes(), err
}

var errSilent = errors.New("wsl.exe does not answer")

func (i invocation) output(ctx context.Context, stdin io.Reader) ([]byte, error) {
	line, err := i.line()
	if err != nil {
		return nil, err
	}
	return output(ctx, line, stdin)
}

// linuxPath returns what the distribution calls a directory of this machine.
func linuxPath(ctx context.Context, distribution, directory string) (string, error) {
	directory, err := hostpath.Real(directory)
	if err != nil {
		return "", err
	}
	directory = wincmd.Path(directory)
	printed, err := invocation{distribution: distribution, asRoot: true, directory: directory, argv: []string{"pwd"}}.output(ctx, nil)
	if err != nil {
		return "", err
	}
	return parseDirectory(printed, directory)
}

// choose returns the distribution to use, and starts none.
func choose(ctx context.Context) (string, error) {
	printed, err := output(ctx, listLine, nil)
	if errors.Is(err, exec.ErrNotFound) {
		return "", &sandbox.UnavailableError{Cause: errors.New("wsl.exe is not on PATH"), Remedy: installRemedy}
	} else if err != nil && !hasCode(err, "") && !hasCode(err, codeNoDefault) { // with no distribution it fails
		return "", err
	} else if err != nil {
		printed = nil
	}
	listed, err := parseList(printed)
	if err != nil {
		return "", err
	}
	noted, err := readNote()
	if err != nil {
		return "", err
	}
	return pick(listed, os.Getenv(distributionVariable), noted)
}

// pick prefers the one that was asked for, then the one that has the user's sandboxes, and then the default.
func pick(listed []distribution, asked, noted string) (string, error) {
	refuse := func(remedy, format string, arguments ...any) (string, error) {
		return "", &sandbox.UnavailableError{Cause: fmt.Errorf(format, arguments...), Remedy: remedy}
	}
	i := slices.IndexFunc(listed, func(d distribution) bool { return strings.EqualFold(d.name, cmp.Or(asked, noted)) })
	if i < 0 && asked == "" {
		i = slices.IndexFunc(listed, func(d distribution) bool { return d.isDefault })
	}
	switch {
	case len(listed) == 0:
		return refuse(installRemedy, "WSL has no distribution")
	case i < 0:
		return refuse(chooseRemedy, "WSL has no distribution %q", cmp.Or(asked, "by default"))
	case listed[i].version != "2":
		return refuse(fmt.Sprintf("run `wsl --set-version %s 2`, or %s", listed[i].name, chooseRemedy), "the distribution %q is of WSL 1, which has no Linux kernel", listed[i].name)
	case asked == "" && (strings.HasPrefix(listed[i].name, "docker-desktop") || strings.HasPrefix(listed[i].name, "rancher-desktop")):
		return refuse(installRemedy+", or "+chooseRemedy, "the default distribution %q belongs to a container engine", listed[i].name)
	default:
		return listed[i].name, nil
	}
}

// A note says which distribution has the user's sandboxes, so that they stay in sight when another becomes the default.
// A user who has none is spared the boot of WSL.
type note struct {
	Format       int    `json:"format"`
	Distribution string `json:"distribution"`
}

const (
	noteName   = "wsl.json"
	noteFormat = 1
)

// readNote returns "" if there is none.
func readNote() (string, error) {
	data, err := hostpath.Data()
	if err != nil {
		return "", nil //nolint:nilerr // a user with no data directory has no sandbox
	}
	text, err := sandbox.Folder(data).Read(noteName)
	if text == nil || err != nil {
		return "", err
	}
	var n note
	switch err := json.Unmarshal(text, &n); {
	case n.Format > noteFormat:
		return "", fmt.Errorf("%s %w", sandbox.Folder(data).Path(noteName), sandbox.ErrLaterFormat)
	case err != nil || !isName(n.Distribution):
		return "", fmt.Errorf("%s is damaged: remove it, and the next new sandbox notes the distribution again", sandbox.Folder(data).Path(noteName))
	default:
		return n.Distribution, nil
	}
}

// writeNote leaves it alone while the variable overrides it.
func writeNote(distribution string) error {
	if noted, err := readNote(); err != nil || noted == distribution || noted != "" && os.Getenv(distributionVariable) != "" {
		return err
	}
	data, err := hostpath.Data()
	if err != nil {
		return err
	}
	text, _ := json.Marshal(note{noteFormat, distribution}) // cannot fail
	return sandbox.Folder(data).Write(noteName, text)
}

// keeping returns the distribution that may have sandboxes, or "". It does not ask wsl.exe.
func keeping() (string, error) {
	noted, err := readNote()
	if noted == "" {
		return "", err
	}
	return cmp.Or(os.Getenv(distributionVariable), noted), nil
}
