package wsb

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"a13n-sandbox/cmd/internal/child"
	"a13n-sandbox/cmd/internal/claim"
	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/wincmd"
)

const (
	// A launch has a directory, and in that the bundle. Nothing holds the bundle itself open when it is mapped.
	directoryPrefix = "a13n-sandbox-wsb-"
	bundleName      = "bundle"

	pause = 250 * time.Millisecond
)

var errTimedOut = errors.New("the timeout has passed")

// A Window is a Sandbox of ours, with a user logged on.
type Window struct {
	ID string
	// CleanupPath has the bundle, which the Sandbox holds open for as long as it runs.
	CleanupPath string

	directory claim.Claim
	timeout   time.Duration
}

// An Outcome is all that is known of a command's end.
type Outcome struct {
	// ExitCode is nil unless one was observed. Cause then says why not.
	ExitCode    *int32
	Cause       error
	HasTimedOut bool
	// IsRemoved says that the Sandbox and its CleanupPath are gone.
	IsRemoved bool
}

// Launch starts a Sandbox and opens its window. If it fails, it leaves nothing. The caller must call Run.
func (p *Plan) Launch(ctx context.Context) (_ *Window, err error) {
	if running, err := list(ctx); err != nil {
		return nil, err
	} else if len(running) > 0 {
		return nil, fmt.Errorf("the Windows Sandbox %s is running, and there can be only one: close it first", running[0])
	}
	claim.Sweep(p.temporary, directoryPrefix, bundleName) // no Sandbox has those any more
	w := &Window{ID: newID(), timeout: p.once.Timeout}
	if w.directory, err = claim.Directory(p.temporary, directoryPrefix); err != nil {
		return nil, fmt.Errorf("make the bundle: %w", err)
	}
	w.CleanupPath = filepath.Clean(w.directory.Name())
	bundle := filepath.Join(w.CleanupPath, bundleName)
	xml, err := configuration(wincmd.Path(bundle))
	if err = cmp.Or(err, p.stage(ctx, bundle)); err != nil {
		return nil, errors.Join(err, w.directory.Remove(bundleName))
	}
	if err := w.start(ctx, xml); err != nil {
		return nil, errors.Join(err, w.remove(ctx))
	}
	return w, nil
}

func newID() string {
	var id [16]byte
	_, _ = rand.Read(id[:])                         // cannot fail
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80 // a random UUID
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

func (p *Plan) stage(ctx context.Context, bundle string) error {
	if err := cmp.Or(hostfile.MkdirAll(bundle), os.WriteFile(filepath.Join(bundle, scriptName), []byte(p.script), 0o600)); err != nil {
		return fmt.Errorf("make the bundle: %w", err)
	}
	return p.files.Stage(ctx, filepath.Join(bundle, payloadName), os.Geteuid(), os.Getegid())
}

func (w *Window) start(ctx context.Context, xml string) error {
	// Were it interrupted, the Sandbox might appear after we have looked for it.
	starting, cancel := bounded(context.WithoutCancel(ctx))
	defer cancel()
	if _, err := ask(starting, "start", "--id", w.ID, "--config", xml); err != nil {
		return err
	}
	// Nobody is logged on until a window connects. That command may last as long as its window.
	connect := command(context.Background(), "connect", "--id", w.ID)
	connect.Dir = os.Getenv("SystemRoot") // Windows removes no directory that a program is in
	child.Detach(connect)
	if err := connect.Start(); err != nil {
		return err
	}
	ctx, cancel = bounded(ctx)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() {
		if err := connect.Wait(); err != nil {
			fail(fmt.Errorf("wsb connect: %w", err))
		}
	}()
	for {
		code, err := w.exec(ctx, probeCommand)
		if err == nil && code == 0 {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("nobody has logged on to the Sandbox: %w", context.Cause(ctx))
		case <-time.After(pause):
		}
	}
}

func (w *Window) exec(ctx context.Context, command string) (int32, error) {
	printed, failure := ask(ctx, "exec", "--id", w.ID, "-c", command, "-r", "ExistingLogin")
	code, err := parseExit(printed)
	if err != nil {
		return 0, cmp.Or(failure, err)
	}
	return code, nil
}

// Run runs the command, and leaves the Sandbox open, since its window is all that shows what the command did.
// The timeout and the end of ctx remove it instead: nothing else would end the command.
func (w *Window) Run(ctx context.Context) Outcome {
	if w.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, w.timeout, errTimedOut)
		defer cancel()
	}
	code, err := w.exec(ctx, scriptCommand)
	if err != nil && ctx.Err() != nil {
		left := w.remove(ctx)
		return Outcome{Cause: errors.Join(context.Cause(ctx), left), HasTimedOut: errors.Is(context.Cause(ctx), errTimedOut), IsRemoved: left == nil}
	}
	_ = w.directory.Close() // a later launch may now sweep it up
	if err != nil {
		return Outcome{Cause: err}
	}
	return Outcome{ExitCode: &code}
}

func (w *Window) remove(ctx context.Context) error {
	ctx, cancel := bounded(context.WithoutCancel(ctx))
	defer cancel()
	err := w.stop(ctx)
	if err != nil {
		err = fmt.Errorf("the Sandbox may still run, and `wsb stop --id %s` ends it: %w", w.ID, err)
	}
	if left := w.directory.Remove(bundleName); left != nil {
		err = errors.Join(err, fmt.Errorf("%s is left: %w", w.CleanupPath, left))
	}
	return err
}

// stop names only the ID that we have chosen, so it cannot end someone else's Sandbox.
func (w *Window) stop(ctx context.Context) error {
	for wasTold := false; ; wasTold = true {
		if running, err := list(ctx); err != nil || !slices.Contains(running, w.ID) {
			return err
		}
		if wasTold {
			time.Sleep(pause)
		} else if _, err := ask(ctx, "stop", "--id", w.ID); err != nil {
			return err
		}
	}
}
