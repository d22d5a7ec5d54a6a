package main

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"sync"
	"syscall"
)

// A workshop is an ordinary account with a new home, in which the programs are installed, and Docker beside it.
// It lasts for all rows, so that each image is unpacked once.
type workshop struct {
	home  string
	start func(*exec.Cmd) error
	// Each of these returns the reference of an image that is cached.
	image, tenfoldImage, dockerImage func() (string, error)

	names    int
	cleanups []func() error
}

func (b *bench) newWorkshop() (_ *workshop, err error) {
	if b.rootfs == "" {
		return nil, unavailable("-rootfs names no image")
	}
	w := new(workshop)
	if w.home, err = os.MkdirTemp(b.disk, "a13n-bench-"); err != nil {
		return nil, err
	}
	b.lastCleanup = w.close
	if w.start, err = ordinaryStarter(w.home); err != nil {
		return nil, err
	}
	// Copies, so that no other daemon shares an idle sandbox's memory.
	steps := [][]string{{"cp", b.envd, filepath.Join(filepath.Dir(b.envd), "a13n-sandbox"), w.home}}
	if os.Geteuid() == 0 {
		steps = append(steps, []string{"chown", "-R", "nobody", w.home})
	}
	for _, step := range steps {
		if err := runQuietly(exec.Command(step[0], step[1:]...), (*exec.Cmd).Start); err != nil {
			return nil, err
		}
	}
	rootfs, err := filepath.Abs(b.rootfs)
	w.image = sync.OnceValues(func() (string, error) { return w.pull(rootfs) })
	w.tenfoldImage = sync.OnceValues(func() (string, error) {
		tenfold := filepath.Join(w.home, "tenfold.tar")
		if err := multiply(rootfs, tenfold, 10); err != nil {
			return "", err
		}
		return w.pull(tenfold)
	})
	w.dockerImage = sync.OnceValues(func() (string, error) {
		if err := docker("version"); err != nil {
			return "", unavailable("no Docker engine answers")
		}
		tag := w.newName()
		w.cleanups = append(w.cleanups, func() error { return docker("rmi", tag) })
		return tag, docker("import", rootfs, tag)
	})
	return w, err
}

func (w *workshop) close() (err error) {
	if w.image != nil {
		// An image's files have other owners, which only the CLI can remove for an ordinary account.
		err = w.cli("image", "prune")
	}
	for _, cleanup := range w.cleanups {
		err = errors.Join(err, cleanup())
	}
	return errors.Join(err, os.RemoveAll(w.home))
}

func (w *workshop) pull(file string) (reference string, _ error) {
	// Or the disk would still be writing the image during the first trials.
	defer syscall.Sync()
	return "tar:" + file, w.cli("image", "pull", "tar:"+file)
}

// newName returns one that is free on an engine too.
func (w *workshop) newName() string {
	w.names++
	return fmt.Sprintf("a13n-bench-%d-%d", os.Getpid(), w.names)
}

// cli has the system's PATH, and so finds Docker as a user's would.
func (w *workshop) cli(args ...string) error { return w.cliIn(w.home, args...) }

func (w *workshop) cliIn(directory string, args ...string) error {
	cmd := exec.Command(filepath.Join(w.home, "a13n-sandbox"), args...)
	cmd.Dir, cmd.Env = directory, []string{"HOME=" + w.home, "PATH=/usr/local/bin:/usr/bin:/bin"}
	for _, name := range []string{"DOCKER_HOST", "XDG_RUNTIME_DIR"} {
		if value, isSet := os.LookupEnv(name); isSet {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return runQuietly(cmd, w.start)
}

func docker(args ...string) error {
	return runQuietly(exec.Command("docker", args...), (*exec.Cmd).Start)
}

func runQuietly(cmd *exec.Cmd, start func(*exec.Cmd) error) error {
	var said bytes.Buffer
	cmd.Stderr = &said
	err := start(cmd)
	if err == nil {
		err = cmd.Wait()
	}
	if err != nil {
		return fmt.Errorf("%s: %w: %q", cmd, err, said.Bytes())
	}
	return nil
}

// multiply writes a tar file that has the original's entries so many times, all but the first in directories of their own.
func multiply(original, result string, times int) error {
	file, err := os.Create(result)
	if err != nil {
		return err
	}
	archive := tar.NewWriter(file)
	for i, directory := 0, "."; i < times && err == nil; i, directory = i+1, fmt.Sprint("copy-", i+1) {
		err = appendBelow(archive, original, directory)
	}
	return cmp.Or(err, archive.Close(), file.Chmod(0o644), file.Close())
}

func appendBelow(archive *tar.Writer, original, directory string) error {
	file, err := os.Open(original)
	if err != nil {
		return err
	}
	defer file.Close()
	for entries := tar.NewReader(file); ; {
		header, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		header.Name, header.Format = path.Join(directory, header.Name), tar.FormatUnknown
		if header.Typeflag == tar.TypeLink {
			header.Linkname = path.Join(directory, header.Linkname)
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.Copy(archive, entries); err != nil {
			return err
		}
	}
}
