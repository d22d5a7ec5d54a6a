package do

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"syscall"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A run's directory, and all that is in it.
const (
	scratchPrefix = "a13n-sandbox-do-"
	payloadName   = "payload"
	runtimeName   = "run"
	settingsName  = "settings.json"
)

// maxSettingsInVariable leaves room for the name in the 128 KiB that Linux allows one variable.
const maxSettingsInVariable = 127 << 10

// Run runs the command as if it were this program, and removes the sandbox.
func (s *Sandbox) Run(ctx context.Context) (err error) {
	signals, ctx := run.CatchSignals(ctx)
	defer signals.Close()
	defer func() {
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()
	if s.exportTar != "" {
		if s.export, err = openDestination(s.exportTar); err != nil {
			return fmt.Errorf("cannot export to %s: %w", s.exportTar, err)
		}
		defer s.export.close()
	}
	session, remove, err := s.open(ctx, afterwards)
	if err != nil {
		return err
	}
	return remove(s.work(ctx, session, signals))
}

// Start starts the command on streams. The end of ctx kills it.
func (s *Sandbox) Start(ctx context.Context, streams client.Streams) (run.Process, error) {
	session, remove, err := s.open(ctx, func(first, second error) error { return cmp.Or(first, second) })
	if err != nil {
		return nil, err
	}
	for _, note := range s.notes {
		if _, err := fmt.Fprintln(cmp.Or(streams.Stderr, io.Discard), "a13n-sandbox:", note); err != nil {
			return nil, remove(err)
		}
	}
	return s.Command.StartWith(ctx, session, streams, func(err error) error {
		if err == nil && streams.Stderr != nil {
			err = netpolicy.ReportDenied(ctx, session, streams.Stderr)
		}
		return remove(s.explainNotFound(err))
	})
}

// open makes the sandbox. remove takes how the work ended, and adds its own failures to that by join.
func (s *Sandbox) open(ctx context.Context, join func(first, second error) error) (_ *client.Session, remove func(error) error, _ error) {
	scratch, err := claimDirectory(s.wish.temporary, scratchPrefix)
	if err != nil {
		return nil, nil, fmt.Errorf("make a directory in TMPDIR: %w", err)
	}
	var sweeping sync.WaitGroup
	sweeping.Go(func() { sweep(s.wish.temporary, scratchPrefix, payloadName, runtimeName, settingsName) })
	device, err := s.startDaemon(ctx, scratch)
	remove = func(err error) error {
		if device != nil {
			// The daemon ends the Session, and all that runs in it, before it exits.
			err = join(err, device.Close())
		}
		sweeping.Wait()
		return join(err, scratch.remove(payloadName, runtimeName, settingsName))
	}
	if err != nil {
		return nil, nil, remove(err)
	}
	configuration := new(eipv1.SessionConfiguration)
	netpolicy.Apply(s.Policy, device, configuration)
	session, err := device.OpenSession(ctx, client.SessionOptions{Configuration: configuration})
	if wire.TypeOf(err) == eipv1.ErrorType_UNSUPPORTED {
		return nil, nil, remove(fmt.Errorf("%s (a13n-sandbox doctor tells more)", wire.AsError(err).GetMessage()))
	} else if err != nil {
		return nil, nil, remove(fmt.Errorf("open the sandbox: %w", err))
	}
	if err := s.writeFurnishings(ctx, session); err != nil {
		return nil, nil, remove(fmt.Errorf("prepare the sandbox: %w", err))
	}
	return session, remove, nil
}

// afterwards returns what to end with when tidying up fails: the first failure decides, and neither goes unsaid.
func afterwards(first, second error) error {
	if first == nil {
		return second
	}
	if second != nil && !errors.Is(first, client.ErrDisconnected) { // which has the same cause
		exit.Complain(second)
	}
	return first
}

func (s *Sandbox) startDaemon(ctx context.Context, scratch claim) (*client.Device, error) {
	daemon, err := envd.Find()
	if err != nil {
		return nil, err
	}
	settings, err := s.daemonSettings(filepath.Join(scratch.Name(), payloadName), s.masks)
	if err != nil {
		return nil, err
	}
	if s.files != nil {
		// Not by name: TMPDIR may be another account's, and root gives the copy away.
		if err := s.files.Stage(ctx, filepath.Join(pathOf(scratch.File), payloadName), s.account.UID, s.account.GID); err != nil {
			return nil, err
		}
	}
	cmd := exec.Command(daemon)
	cmd.Env = append(s.daemonEnvironment(), "A13N_ENVD_RUNTIME_DIR="+filepath.Join(scratch.Name(), runtimeName))
	// A variable is preferred: the daemon opens a file by its name in TMPDIR.
	if len(settings) <= maxSettingsInVariable {
		cmd.Env = append(cmd.Env, settingsVariable+"="+string(settings))
	} else if err := os.WriteFile(filepath.Join(pathOf(scratch.File), settingsName), settings, 0o600); err != nil {
		return nil, err
	} else {
		cmd.Args = append(cmd.Args, "--config", filepath.Join(scratch.Name(), settingsName))
	}
	// In our process group, Ctrl-C would end the daemon before the command could hear of it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if s.audit == "-" {
		cmd.Stderr = os.Stderr
	}
	device, err := client.Start(ctx, cmd, client.Options{Version: wire.Newest.Version, Extensions: true})
	if err != nil {
		return nil, fmt.Errorf("cannot make the sandbox: %w", err)
	}
	return device, nil
}

func (s *Sandbox) work(ctx context.Context, session *client.Session, signals *run.Signals) error {
	for _, note := range s.notes {
		exit.Complain(errors.New(note))
	}
	if s.importTar != "" {
		if err := importChanges(ctx, session, s.importTar); err != nil {
			return fmt.Errorf("cannot import %s: %w", s.importTar, err)
		}
	}
	ending := s.Command.Run(ctx, session, signals)
	// With an error of the daemon's the command may never have run, and an export would only empty the archive.
	if _, refused := errors.AsType[*eipv1.Error](ending); refused || ctx.Err() != nil || errors.Is(ending, client.ErrDisconnected) {
		if s.export != nil {
			exit.Complain(fmt.Errorf("nothing is exported, and %s is as it was", s.exportTar))
		}
		return ending
	}
	if s.Policy != nil {
		ending = afterwards(ending, netpolicy.ReportDenied(ctx, session, os.Stderr))
	}
	if refusal, ok := errors.AsType[*exit.Error](ending); ok && refusal.Cause != nil && (refusal.Code == exit.NotFound || refusal.Code == exit.CannotRun) {
		return s.explainNotFound(refusal)
	}
	if s.export != nil {
		if err := exportChanges(ctx, session, s.export); err != nil {
			exit.Report(ending)
			return fmt.Errorf("cannot export to %s, which is as it was: %w", s.exportTar, err)
		}
	}
	return ending
}

// explainNotFound gives the refusal of a program that the machine has, and the sandbox hides, that cause.
func (s *Sandbox) explainNotFound(err error) error {
	if refusal, ok := errors.AsType[*exit.Error](err); ok && refusal.Cause != nil && refusal.Code == exit.NotFound {
		if why := s.hiddenProgram(); why != "" {
			refusal.Cause = errors.New(why)
		}
	}
	return err
}
