// Package wsb runs one command of Windows in Windows Sandbox. No daemon runs there and wsb.exe carries no
// input or output, so all that comes back is an exit code. docs/windows.md describes it.
//
// The package compiles on every system, so that tests can drive it against a stand-in.
package wsb

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/child"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/payload"
	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/wincmd"
	"a13n-sandbox/cmd/internal/workspace"
)

const (
	executable = "wsb.exe"
	// patience bounds each call but that of the command, and the wait for a logon.
	patience = 3 * time.Minute
)

// A Driver makes Plans.
type Driver struct{}

// Name implements sandbox.Examiner.
func (Driver) Name() string { return "windows_sandbox" }

// Examine implements sandbox.Examiner.
func (Driver) Examine(ctx context.Context) error {
	_, err := list(ctx)
	return err
}

// A Plan is all that is decided about a launch.
type Plan struct {
	once   *sandbox.Once
	files  *payload.Payload
	script string
	// temporary is where the bundle will be made.
	temporary string
}

// Plan checks the command and its payload, and creates nothing.
func (Driver) Plan(ctx context.Context, once *sandbox.Once) (_ *Plan, err error) {
	if len(once.Payloads) == 0 {
		return nil, errors.New("a Windows Sandbox has none of your files but a payload: name one, such as the program to run")
	} else if _, err := exec.LookPath(executable); err != nil {
		return nil, fmt.Errorf("%w: %s", errMissing, errMissing.Remedy)
	}
	p := &Plan{once: once}
	if p.script, err = script(once); err != nil {
		return nil, err
	}
	if p.temporary, err = hostpath.Real(hostpath.Rooted(os.TempDir())); err != nil {
		return nil, fmt.Errorf("find the temporary folder: %w", err)
	} else if _, err := configuration(wincmd.Path(p.temporary)); err != nil {
		return nil, err
	}
	directory, err := once.AbsoluteDirectory()
	if err = cmp.Or(err, workspace.CheckInclude(once.Include)); err != nil {
		return nil, err
	}
	directory, _ = hostpath.Follow(directory)
	p.files, err = payload.Survey(ctx, directory, once.Payloads, payload.Options{Include: once.Include, ByAgent: once.Narrow, NoLinks: true})
	if refused, ok := errors.AsType[*payload.Refusal](err); ok {
		return nil, fmt.Errorf("the payload cannot have %q: %w", refused.Name, refused.Cause) // its own remedy is a mount
	} else if err != nil {
		return nil, err
	}
	if p.files.Holds(p.temporary) {
		return nil, fmt.Errorf("the payload overlaps %s, where its copy would be made", wincmd.Path(p.temporary))
	}
	return p, nil
}

// Notes tell what the copy leaves out.
func (p *Plan) Notes() []string { return p.files.Report().Lines("--include PATH takes one") }

// Describe adds the Plan to outline.
func (p *Plan) Describe(outline *sandbox.Outline) {
	entries, size := p.files.Size()
	outline.Add("payload", fmt.Sprintf("a copy of %s (entries: %d, size: %s), read-only in %s", quote.Words(p.once.Payloads...), entries, quantity.FormatSize(uint64(size)), payloadPath))
	outline.Add("workdir", quote.IfSet(p.once.Workdir))
	outline.Add("turned off", "network, clipboard, audio input, video input, printers, GPU")
	outline.Add("output", "none but the exit code: watch its window")
	outline.Add("limits", sandbox.DescribeTimeout(p.once.Timeout))
	outline.Add("variables", quote.Words(p.once.VariableNames()...))
	for _, note := range p.Notes() {
		outline.Add("note", note)
	}
}

var errMissing = &sandbox.UnavailableError{
	Cause:  errors.New("wsb.exe, the command of Windows Sandbox, is not on PATH"),
	Remedy: "turn on the feature Containers-DisposableClientVM, which takes Windows 11 24H2 or later, and no Home edition",
}

func command(ctx context.Context, arguments ...string) *exec.Cmd {
	cmd := wincmd.Command(ctx, executable, wincmd.Join(arguments...))
	cmd.WaitDelay = time.Second
	child.Shield(cmd)
	return cmd
}

// ask returns what wsb.exe prints, even if it fails.
func ask(ctx context.Context, arguments ...string) ([]byte, error) {
	var stdout, stderr bytes.Buffer
	cmd := command(ctx, append(arguments, "--raw")...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	switch err := cmd.Run(); {
	case err == nil || errors.Is(err, exec.ErrWaitDelay):
		return stdout.Bytes(), nil
	case errors.Is(err, exec.ErrNotFound):
		return nil, errMissing
	case ctx.Err() != nil:
		return stdout.Bytes(), context.Cause(ctx)
	default:
		return stdout.Bytes(), fmt.Errorf("wsb %s: %.2000s", arguments[0], cmp.Or(strings.TrimSpace(stderr.String()+stdout.String()), err.Error()))
	}
}

func bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, patience, fmt.Errorf("there is no answer from Windows Sandbox after %s", patience))
}

// list returns the IDs of the Sandboxes that run.
func list(ctx context.Context) ([]string, error) {
	ctx, cancel := bounded(ctx)
	defer cancel()
	printed, err := ask(ctx, "list")
	if err != nil {
		return nil, err
	}
	return parseList(printed)
}
