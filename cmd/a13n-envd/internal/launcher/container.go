package launcher

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/daemon/config"
)

// RequestedInContainer reports whether the process was started as the first
// process of a container that runs another image than a13n-sandbox's.
func RequestedInContainer(args []string) bool {
	return len(args) == 2 && args[0] == launch.EnterCommand
}

// EnterContainer takes the path of a [launch.Entry], makes what the image lacks, and returns the daemon's settings.
func EnterContainer(path string) (*config.Config, error) {
	var entry launch.Entry
	if text, err := os.ReadFile(path); err != nil {
		return nil, err
	} else if err := json.Unmarshal(text, &entry); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	} else if entry.Format != launch.EntryFormat {
		return nil, errors.New("a13n-envd and a13n-sandbox are of different releases: install both of one")
	}
	time.Local = time.UTC // or the log would read the sandbox's /etc/localtime
	s := new(sandbox)
	defer s.close()
	if vm := entry.VirtualMachine; vm != nil {
		if err := s.enterVirtual(vm); err != nil {
			return nil, err
		}
	}

	settings, err := config.Load(config.Serve, nil, entry.Variables)
	if err != nil {
		return nil, err
	}
	sessions := &settings.Daemon.Sessions
	if sessions.Egress.HasGateway() {
		// The container engine passes its proxy settings in the environment.
		if err := cmp.Or(sessions.Egress.Gateway.ReadAhead(append(os.Environ(), entry.Variables...)), makeSessionPoints()); err != nil {
			return nil, err
		}
	}
	if isMissing("/tmp") {
		if err := cmp.Or(os.Mkdir("/tmp", 0o700), os.Chmod("/tmp", fs.ModeSticky|fs.ModePerm)); err != nil {
			return nil, err
		}
	}
	s.uid, s.gid = int(sessions.Execution.UID), int(sessions.Execution.GID)
	if vm := entry.VirtualMachine; vm != nil {
		if err := s.setUpVirtual(vm, settings); err != nil {
			return nil, err
		}
	}
	isFirstStart := entry.IsFresh && isMissing(settings.Daemon.RuntimeDirectory)
	if isFirstStart || !isDirectory(workspacePath, os.Stat) {
		if err := cmp.Or(ensureDirectory(workspacePath, os.Lstat), os.Lchown(workspacePath, s.uid, s.gid)); err != nil {
			return nil, err
		}
	}
	settings.Daemon.DefaultWorkingDirectory = s.workingDirectory(directoryIn(entry.Variables))
	return settings, nil
}

// makeSessionPoints makes the mount points that a Session with a network policy needs, and that a container engine does not make.
func makeSessionPoints() error {
	return cmp.Or(ensureDirectory("/run", os.Stat), ensureDirectory("/run/a13n-envd", os.Lstat), makeTrustPoints(""))
}

func isMissing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist)
}
