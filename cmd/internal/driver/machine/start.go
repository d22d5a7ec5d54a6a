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
	"a13n-sandbox/proto/layerfs"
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

// chooseScratchParent returns TMPDIR, unless an overlay's changes need a disk and that is on none.
func (s *view) chooseScratchParent() (string, error) {
	const onDisk = "/var/tmp" // every sandbox has its own, and so sees no other run's files there
	switch {
	case len(s.overlays) == 0 || layerfs.FitsInMemory() || layerfs.FitsOnDisk(s.wish.temporary):
		return s.wish.temporary, nil
	case resolveDirectory(onDisk) == onDisk && layerfs.FitsOnDisk(onDisk):
		return onDisk, nil
	default:
		return "", errors.New("before Linux 6.6, --write keeps its changes on a disk: set TMPDIR to a directory on ext4, XFS, Btrfs or F2FS")
	}
}

// Start implements sandbox.Layout.
func (s *view) Start(ctx context.Context) (_ *sandbox.Link, remove func() error, _ error) {
	scratch, err := claim.Directory(s.scratchParent, scratchPrefix)
	if err != nil {
		return nil, nil, fmt.Errorf("make a directory in TMPDIR: %w", err)
	}
	var sweeping sync.WaitGroup
	sweeping.Go(func() { claim.Sweep(s.scratchParent, scratchPrefix, payloadName, runtimeName, settingsName) })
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
