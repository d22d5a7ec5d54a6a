package launcher

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/session"
)

// Two lower layers hold the mount points, so that making them writes nothing to the upper layer.
// They lie on the upper layer's file system, or the overlay's files would not all have one device number.
const (
	// aboveImage has the paths that must be directories, whatever the image has there.
	aboveImage = "above"
	// belowImage has what the image may lack.
	belowImage = "below"
	workPart   = "work"
)

// scaffold lists what makeOverlay creates, each directory before its entries.
var scaffold = []struct {
	path string
	mode uint32
}{
	{aboveImage, unix.S_IFDIR | 0o755},
	{aboveImage + "/dev", unix.S_IFDIR | 0o755},
	{aboveImage + "/proc", unix.S_IFDIR | 0o755},
	{aboveImage + "/sys", unix.S_IFDIR | 0o755},
	{aboveImage + "/tmp", unix.S_IFDIR | 0o1777},
	{aboveImage + "/workspace", unix.S_IFDIR | 0o755},
	{aboveImage + "/run", unix.S_IFDIR | 0o755},
	{aboveImage + "/run/a13n-envd", unix.S_IFDIR | 0o755},
	{belowImage, unix.S_IFDIR | 0o755},
	{belowImage + "/etc", unix.S_IFDIR | 0o755},
	{belowImage + "/etc/hostname", unix.S_IFREG | 0o644},
	{belowImage + "/etc/hosts", unix.S_IFREG | 0o644},
	{belowImage + "/etc/resolv.conf", unix.S_IFREG | 0o644},
	{launch.Upper, unix.S_IFDIR | 0o755},
	{workPart, unix.S_IFDIR | 0o700},
}

// makeOverlay returns the sandbox's root as a detached mount.
func (s *sandbox) makeOverlay() (int, error) {
	for _, entry := range scaffold {
		var err error
		if entry.mode&unix.S_IFMT == unix.S_IFDIR {
			err = unix.Mkdir(entry.path, entry.mode)
		} else {
			err = unix.Mknod(entry.path, entry.mode, 0)
		}
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return -1, &os.PathError{Op: "make", Path: entry.path, Err: err}
		}
	}
	if err := cmp.Or(makeTrustPoints(aboveImage), s.makeSudoersPoint()); err != nil {
		return -1, err
	}
	if s.hasHook() {
		if err := cmp.Or(ensureFile(aboveImage+session.HookProgram), ensureFile(aboveImage+session.HookSocket)); err != nil {
			return -1, err
		}
	}
	if s.Home != nil {
		if err := os.MkdirAll(belowImage+s.Home.Target, 0o755); err != nil {
			return -1, err
		}
	}
	if s.isSingle {
		if err := s.keepAptRoot(); err != nil {
			return -1, err
		}
	}
	options := []option{
		s.lowerLayers(),
		{"upperdir", launch.Upper},
		{"workdir", workPart},
		{name: "userxattr"},
		{"index", "off"}, // with an index, the mount fails while the kernel is still dropping the upper directory's previous mount
	}
	if s.Volatile {
		options = append(options, option{name: "volatile"})
	}
	root, err := newFilesystem("overlay", unix.MOUNT_ATTR_NODEV, options...)
	if err != nil {
		return -1, fmt.Errorf("mount an overlay: %w", err)
	}
	return root, nil
}

// makeSudoersPoint gives an image with sudo a file on which a Session can mount its setting, unless it has one.
func (s *sandbox) makeSudoersPoint() error {
	if !s.imageHas(session.SudoersDirectory, unix.O_DIRECTORY) || s.imageHas(session.SudoersComments, 0) {
		return nil
	}
	if err := os.MkdirAll(belowImage+session.SudoersDirectory, 0o755); err != nil {
		return err
	}
	return cmp.Or(ensureFile(belowImage+session.SudoersSpare), os.Chmod(belowImage+session.SudoersSpare, 0o440)) // visudo -c takes no other mode
}

func (s *sandbox) imageHas(path string, flags uint64) bool {
	_, err := s.keep(openPath(s.image, path, flags, unix.RESOLVE_IN_ROOT|unix.RESOLVE_NO_SYMLINKS))
	return err == nil
}

func (s *sandbox) lowerLayers() option {
	return option{"lowerdir", strings.Join([]string{aboveImage, pathOf(s.image), belowImage}, ":")}
}

func makeIfMissing(directory string, mode fs.FileMode) error {
	if err := os.Mkdir(directory, mode); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}
