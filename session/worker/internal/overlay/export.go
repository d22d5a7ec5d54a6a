package overlay

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/archive/tartree"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/nofollow"
	"a13n-sandbox/proto/wire"
)

// exporting allows one export at a time, so that none records a mode that another's withRights has changed.
var exporting sync.Mutex

// Export writes the changes in layers to w. After an error the stream lacks its
// end, so Import refuses it.
func Export(ctx context.Context, w io.Writer, layers []Layer) error {
	if !exporting.TryLock() {
		return wire.Errorf(eipv1.ErrorType_CONFLICT, "another export of the overlays is under way")
	}
	defer exporting.Unlock()

	x := exporter{stream: tartree.NewWriter(ctx, w), uid: uint32(os.Geteuid())}
	for _, layer := range layers {
		top := &tartree.Entry{Dir: nofollow.DirOf(layer.Upper), Base: ".", Name: layer.name()}
		var err error
		if top.Stat, err = top.Dir.Stat(); err != nil {
			return exportError(top, err)
		}
		if err := x.directory(top, top.Dir.FD()); err != nil {
			return err
		}
	}
	return x.stream.Close()
}

type exporter struct {
	stream *tartree.Writer
	uid    uint32
}

func (x *exporter) entry(e *tartree.Entry) error {
	switch {
	case e.Type() == unix.S_IFCHR && e.Rdev == 0:
		if whiteoutPrefix+e.Base == opaqueMarker {
			return exportError(e, errors.New("an archive cannot record the deletion of this name"))
		}
		return x.stream.AddMarker(path.Join(path.Dir(e.Name), whiteoutPrefix+e.Base))
	case x.isMountArtifact(e):
		return nil
	case e.Type() != unix.S_IFDIR && (e.Type() != unix.S_IFREG || e.Mode&unix.S_IRUSR != 0):
		return x.add(e)
	}

	fd, err := unix.Openat(e.Dir.FD(), e.Base, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return exportError(e, err)
	}
	defer unix.Close(fd)
	if e.Type() == unix.S_IFDIR {
		return x.directory(e, fd)
	}
	return x.withRights(e, fd, unix.S_IRUSR, func() error { return x.add(e) })
}

func (x *exporter) add(e *tartree.Entry) error {
	if strings.HasPrefix(path.Base(e.Name), whiteoutPrefix) {
		return x.stream.Add(e, map[string]string{literalRecord: "1"})
	}
	return x.stream.Add(e, nil)
}

func (x *exporter) directory(e *tartree.Entry, fd int) error {
	if e.UID != x.uid {
		if !may(fd, unix.X_OK) {
			return nil // copied up for a mount point: the account can have changed nothing in it
		} else if x.uid != 0 {
			return e.Each(x.entry) // another account's directory: export only the changes in it
		}
	}
	return x.withRights(e, fd, unix.S_IRUSR|unix.S_IXUSR, func() error {
		opaque, err := isOpaque(fd)
		if err != nil {
			return exportError(e, err)
		}
		if err = x.add(e); err == nil && opaque {
			err = x.stream.AddMarker(path.Join(e.Name, opaqueMarker))
		}
		if err != nil {
			return err
		}
		return e.Each(x.entry)
	})
}

// withRights adds rights to the mode of an entry that the account owns, runs read, and restores the mode.
// The overlay caches its own copy of the mode, so commands gain nothing meanwhile.
func (x *exporter) withRights(e *tartree.Entry, fd int, rights uint32, read func() error) error {
	mode := e.Mode &^ unix.S_IFMT
	if mode&rights == rights || e.UID != x.uid {
		return read()
	}
	if err := unix.Chmod(pathOf(fd), mode|rights); err != nil {
		return exportError(e, err)
	}
	err := read()
	return errors.Join(err, exportError(e, unix.Chmod(pathOf(fd), mode)))
}

// isMountArtifact reports whether e was made to build the Session's view, and so is not a change by a command.
func (x *exporter) isMountArtifact(e *tartree.Entry) bool {
	switch {
	case e.Type() == unix.S_IFLNK:
		return e.UID != x.uid && !may(e.Dir.FD(), unix.W_OK)
	case e.Type() == unix.S_IFDIR, e.Size == 0:
		var shown unix.Statx_t
		err := unix.Statx(unix.AT_FDCWD, "/"+e.Name, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT, 0, &shown)
		return err == nil && shown.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
	default:
		return false
	}
}

func may(fd int, right uint32) bool {
	return !errors.Is(unix.Faccessat(unix.AT_FDCWD, pathOf(fd), right, unix.AT_EACCESS), unix.EACCES)
}

func isOpaque(fd int) (bool, error) {
	var value [1]byte
	n, err := unix.Getxattr(pathOf(fd), "user.overlay.opaque", value[:])
	if errors.Is(err, unix.ENODATA) || errors.Is(err, unix.ENOTSUP) {
		return false, nil
	}
	return n == 1 && value[0] == 'y', err
}

func exportError(e *tartree.Entry, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("export %q: %w", e.Name, err)
}
