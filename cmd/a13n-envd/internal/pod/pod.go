// Package pod is the part of the kubernetes driver that runs in a pod: it installs, starts and stops the daemon, and saves the workspace.
package pod

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/proto/owntree"
	"a13n-sandbox/proto/sharedfile"
)

const (
	workspace  = "/workspace"
	imageRoots = "/etc/ssl/certs/ca-certificates.crt"
)

// Requested reports whether the arguments are for [Run].
func Requested(args []string) bool { return len(args) > 0 && args[0] == launch.PodCommand }

// Run takes all of the program's arguments.
func Run(args []string) error {
	if len(args) < 3 {
		return errors.New("only a13n-sandbox can start this command")
	}
	switch verb, path, rest := args[1], args[2], args[3:]; {
	case verb == launch.PodInstall:
		return install(path)
	case verb == launch.PodSurvey:
		return survey(path, rest)
	case verb == launch.PodSupervise:
		return supervise(path, slices.Contains(rest, launch.Leased))
	case verb == launch.PodRead:
		return read(path)
	case verb == launch.PodPack:
		return pack(sharedfile.Of(os.Stdout), path, rest)
	case verb == launch.PodUnpack:
		return unpack(sharedfile.Of(os.Stdin), path)
	case verb == launch.PodSave && len(rest) == 1:
		budget, err := strconv.ParseInt(rest[0], 10, 64)
		if err != nil {
			return err
		}
		return save(workspace, path, budget)
	case verb == launch.PodRestore:
		return restore(path)
	default:
		return errors.New("a13n-envd and a13n-sandbox are of different releases: use the image of this release")
	}
}

func read(path string) error {
	// O_NONBLOCK: an image may have a FIFO there.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(sharedfile.Of(os.Stdout), file)
	return err
}

func restore(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return unpack(file, workspace)
}

func install(volume string) error {
	in := func(name string) string { return filepath.Join(volume, name) }
	for name, source := range map[string]string{launch.PodDaemon: "/proc/self/exe", launch.PodRoots: imageRoots} {
		if err := cmp.Or(owntree.CopyFile(source, in(name)), os.Chmod(in(name), 0o755)); err != nil {
			return err
		}
	}
	for _, point := range []string{launch.PodKept, launch.PodSeed, launch.PodState, launch.PodHistory} {
		if err := os.MkdirAll(in(point), 0o700); err != nil {
			return err
		}
	}
	return survey(filepath.Join(in(launch.PodKept), launch.PodImageFile), nil)
}

// survey writes the container's account, directory and environment to path, and copies the image's workspace to seeds[0] if that is given.
// It may run as any account.
func survey(path string, seeds []string) error {
	directory, err := os.Getwd()
	if err != nil {
		return err
	}
	// The runtime sets HOME for an image that does not, and it would be wrong for the sandbox's other accounts.
	implied := "HOME=/"
	if account, err := user.LookupId(strconv.Itoa(os.Getuid())); err == nil {
		implied = "HOME=" + account.HomeDir
	}
	text, err := json.Marshal(launch.Image{
		Format: launch.EntryFormat, UID: uint32(os.Getuid()), GID: uint32(os.Getgid()), Directory: directory,
		Env: slices.DeleteFunc(os.Environ(), func(variable string) bool { return variable == implied }),
	})
	if err = cmp.Or(err, os.RemoveAll(path), os.WriteFile(path, text, 0o644)); err != nil || len(seeds) == 0 {
		return err
	}
	if _, err := os.Stat(workspace); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	stream, packed := io.Pipe()
	go func() { _ = packed.CloseWithError(pack(packed, workspace, nil)) }()
	if err := unpack(stream, seeds[0]); err != nil {
		return fmt.Errorf("copy the image's %s as its USER: %w", workspace, err)
	}
	return nil
}
