package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"a13n-sandbox/cmd/internal/claim"
	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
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

// Start implements sandbox.Layout.
func (s *view) Start(ctx context.Context) (_ *sandbox.Link, remove func() error, _ error) {
	scratch, err := claim.Directory(s.wish.temporary, scratchPrefix)
	if err != nil {
		return nil, nil, fmt.Errorf("make a directory in TMPDIR: %w", err)
	}
	var sweeping sync.WaitGroup
	sweeping.Go(func() { claim.Sweep(s.wish.temporary, scratchPrefix, payloadName, runtimeName, settingsName) })
	removeScratch := func() error {
		sweeping.Wait()
		return scratch.Remove(payloadName, runtimeName, settingsName)
	}
	device, err := s.startDaemon(ctx, scratch)
	if err != nil {
		return nil, nil, errors.Join(err, removeScratch())
	}
	link := &sandbox.Link{
		Device: device, Checks: []func(context.Context, *client.Session) error{s.writeFurnishings},
		Stage: sandbox.Stage{Environment: s.environment, Notes: s.notes, WhyMissing: s.hiddenProgram},
	}
	// The daemon ends the Session, and all that runs in it, before it exits.
	return link, func() error { return errors.Join(device.Close(), removeScratch()) }, nil
}

func (s *view) startDaemon(ctx context.Context, scratch claim.Claim) (*client.Device, error) {
	daemon, err := envd.Find()
	if err != nil {
		return nil, err
	}
	settings, err := s.settings(filepath.Join(scratch.Name(), payloadName), s.masks)
	if err != nil {
		return nil, err
	}
	settings.RuntimeDirectory = filepath.Join(scratch.Name(), runtimeName)
	text, err := settings.JSON()
	if err != nil {
		return nil, err
	}
	// Not by name: TMPDIR may be another account's, and root gives the copy away.
	held := hostpath.OfFile(scratch.File)
	if s.files != nil {
		if err := s.files.Stage(ctx, filepath.Join(held, payloadName), s.account.UID, s.account.GID); err != nil {
			return nil, err
		}
	}
	cmd := exec.Command(daemon)
	cmd.Env = append(s.daemonEnvironment(), settings.PlainVariables()...)
	// A variable is preferred: the daemon opens a file by its name in TMPDIR.
	if len(text) <= maxSettingsInVariable {
		cmd.Env = append(cmd.Env, envd.JSONVariable+"="+string(text))
	} else if err := os.WriteFile(filepath.Join(held, settingsName), text, 0o600); err != nil {
		return nil, err
	} else {
		cmd.Args = append(cmd.Args, "--config", filepath.Join(scratch.Name(), settingsName))
	}
	if s.Audit == "-" {
		cmd.Stderr = os.Stderr
	}
	device, err := envd.Start(ctx, cmd, envd.Newest)
	if err != nil {
		return nil, fmt.Errorf("cannot make the sandbox: %w", err)
	}
	return device, nil
}
