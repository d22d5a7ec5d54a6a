package launcher

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/egress"
)

const workspacePath = "/workspace"

// attachMounts attaches the sandbox's mounts, and returns where commands start: directory if it is usable, or else /workspace.
//
// Every path that may go through a link of the sandbox's is resolved before the home, /dev and /proc are attached.
// Until then no link can lead to anything but the sandbox's own files.
func (s *sandbox) attachMounts(directory string) (string, error) {
	for _, point := range []string{"/dev", "/proc", "/sys", "/run", "/run/a13n-envd", "/tmp", workspacePath} {
		if err := ensureDirectory(point, os.Lstat); err != nil {
			return "", err
		}
	}
	if err := cmp.Or(s.makeHookPoints(), attachAt(s.workspace, workspacePath)); err != nil {
		return "", err
	}
	dev, err := s.keep(newFilesystem("tmpfs", inert, option{"mode", "755"}))
	if err != nil {
		return "", err
	}
	if err := s.nameHost(dev); err != nil {
		return "", err
	}
	directory = s.workingDirectory(directory)
	if s.Cache != nil {
		if err := attachDirectory(s.cache, s.Cache.Target); err != nil {
			return "", err
		}
	}
	if s.Home != nil {
		if err := s.attachHome(); err != nil {
			return "", err
		}
	}
	sys, err := s.keep(newFilesystem("tmpfs", inert, option{"mode", "755"}))
	if err != nil {
		return "", err
	}
	if err := cmp.Or(attachAt(dev, "/dev"), attachAt(sys, "/sys"), attachAt(s.proc, "/proc")); err != nil {
		return "", err
	}
	s.shown[launch.RuntimeDirectory] = s.runtime
	for point, tree := range s.shown {
		if err := cmp.Or(makePointFor(tree, point), attachAt(tree, point)); err != nil {
			return "", err
		}
	}
	return directory, s.attachHostFiles()
}

// hostFiles returns the files in /etc that hold the sandbox's host name, with their contents.
func (s *sandbox) hostFiles() map[string]string {
	return map[string]string{
		"hostname": s.Hostname + "\n",
		"hosts":    fmt.Sprintf("127.0.0.1 localhost %s\n::1 localhost\n", s.Hostname),
	}
}

// makeTrustPoints makes, below root, the files on which a Session with a network policy mounts its CA.
func makeTrustPoints(root string) error {
	for _, path := range egress.TrustPaths() {
		if err := ensureFile(root + path); err != nil {
			return err
		}
	}
	return nil
}

// nameHost writes the hostFiles to dev, and opens their mount points.
func (s *sandbox) nameHost(dev int) error {
	if s.Machine != nil {
		return nil // its /etc is the machine's, and the driver has each Session replace these files
	}
	// A Session mounts files on these.
	if err := cmp.Or(ensureDirectory("/etc", os.Stat), ensureFile("/etc/resolv.conf"), makeTrustPoints("")); err != nil {
		return err
	}
	s.hostPoints = map[string]int{}
	for name, text := range s.hostFiles() {
		if err := ensureFile("/etc/" + name); err != nil {
			return err
		}
		point, err := s.keep(openPath(unix.AT_FDCWD, "/etc/"+name, unix.O_NOFOLLOW, 0))
		if err != nil {
			return err
		}
		s.hostPoints[name] = point
		file, err := s.keep(unix.Openat(dev, name, unix.O_WRONLY|unix.O_CREAT|unix.O_CLOEXEC, 0o644))
		if err == nil {
			_, err = unix.Write(file, []byte(text))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// attachHostFiles mounts the hostFiles from /dev, which must be attached first: an older kernel cannot clone a part of a detached mount.
func (s *sandbox) attachHostFiles() error {
	for name, point := range s.hostPoints {
		file, err := s.keep(cloneTree("/dev/" + name))
		if err = cmp.Or(err, attach(file, point)); err != nil {
			return err
		}
	}
	return nil
}

// workingDirectory returns directory with its links resolved, or /workspace if it is unusable.
// It creates a missing one, as when an image only names it or a command has removed it.
func (s *sandbox) workingDirectory(directory string) string {
	if _, err := os.Lstat(directory); errors.Is(err, fs.ErrNotExist) && os.MkdirAll(directory, 0o755) == nil {
		_ = os.Lchown(directory, s.uid, s.gid) // commands can start there all the same
	}
	resolved, err := filepath.EvalSymlinks(directory)
	if err != nil || !isDirectory(resolved, os.Stat) {
		return workspacePath
	}
	return resolved
}

// attachDirectory makes the mount point, and its parent.
func attachDirectory(tree int, target string) error {
	if err := cmp.Or(ensureDirectory(path.Dir(target), os.Stat), ensureDirectory(target, os.Lstat)); err != nil {
		return err
	}
	return attachAt(tree, target)
}

func (s *sandbox) attachHome() error {
	if err := attachDirectory(s.home, s.Home.Target); err != nil || len(s.Home.Hidden) == 0 {
		return err
	}
	empty, err := s.keep(newFilesystem("tmpfs", inert|unix.MOUNT_ATTR_RDONLY, option{"mode", "755"}))
	if err != nil {
		return err
	}
	return attach(empty, s.hiddenInHome)
}

// makePointFor makes a mount point for tree, a directory or a file, in one of the launcher's own file systems.
func makePointFor(tree int, point string) error {
	var stat unix.Stat_t
	if err := unix.Fstat(tree, &stat); err != nil {
		return err
	} else if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
		return os.MkdirAll(point, 0o755)
	} else if err := os.MkdirAll(path.Dir(point), 0o755); err != nil {
		return err
	}
	return unix.Mknod(point, unix.S_IFREG, 0)
}

func isDirectory(path string, stat func(string) (fs.FileInfo, error)) bool {
	info, err := stat(path)
	return err == nil && info.IsDir()
}

// ensureDirectory makes path a directory unless stat says that it is one. It moves anything else there aside.
func ensureDirectory(path string, stat func(string) (fs.FileInfo, error)) error {
	if isDirectory(path, stat) {
		return nil
	} else if err := moveAside(path); err != nil {
		return err
	}
	return os.Mkdir(path, 0o755)
}

// ensureFile makes path something that a file can be mounted on.
func ensureFile(path string) error {
	if info, err := os.Lstat(path); err == nil && !info.IsDir() {
		return nil
	} else if err := moveAside(path); err != nil {
		return err
	}
	return unix.Mknod(path, unix.S_IFREG|0o644, 0)
}

// moveAside keeps, under another name, whatever is in the way of a mount point.
func moveAside(path string) error {
	if err := os.Rename(path, path+".moved-"+rand.Text()[:8]); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
