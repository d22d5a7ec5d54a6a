package confine

import (
	"errors"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/mountinfo"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/session/internal/link/linkpb"
)

// A source is what a mount takes from the old root. All are taken before the
// first is attached, or the copy of "/" would hold the new root too.
type source struct {
	fd      int    // a detached tree; for a mount that isLayered, the source itself
	link    string // instead of fd, when the source is a link
	path    string // of fd, for a mount that isLayered
	missing bool
}

func (b *builder) openSource(m *linkpb.Mount) (source, error) {
	// The paths were resolved at start-up, so a link among the parents has been planted since.
	resolve := uint64(unix.RESOLVE_NO_SYMLINKS)
	if m.GetOptional() && !m.GetRequested() {
		resolve = 0 // the system's own files
	}
	open := func() (int, error) { return openPath(unix.AT_FDCWD, m.GetSource(), unix.O_NOFOLLOW, resolve) }
	if m.GetRequested() {
		open = b.asAccount(open)
	}
	fd, err := b.keep(open())
	switch {
	case err != nil && m.GetOptional() && (isAbsent(err) || errors.Is(err, unix.EACCES)):
		return source{missing: true}, nil
	case err != nil:
		return source{}, err
	case fileType(fd) == unix.S_IFLNK && resolve != 0:
		return source{}, unix.ELOOP
	case fileType(fd) == unix.S_IFLNK:
		link, err := readLink(fd)
		return source{link: link}, err
	case isLayered(m):
		// Mount points are listed by their real paths, and one of the system's may go through a link.
		path, err := os.Readlink(pathOf(fd))
		return source{fd: fd, path: path}, err
	default:
		tree, err := b.keep(cloneTree(fd, m.GetReadOnly()))
		return source{fd: tree}, err
	}
}

// asAccount makes open use the account's file rights, on one thread and for that call only.
func (b *builder) asAccount(open func() (int, error)) func() (int, error) {
	if b.account == nil {
		return open
	}
	return func() (int, error) {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		uid, gid := int(b.account.GetUid()), int(b.account.GetGid())
		oldGID, _ := unix.SetfsgidRetGid(gid)
		oldUID, _ := unix.SetfsuidRetUid(uid)
		// setfsuid and setfsgid report no errors. Only a second call shows whether the first took effect.
		defer unix.Setfsgid(oldGID) //nolint:errcheck // see above
		defer unix.Setfsuid(oldUID) //nolint:errcheck // see above
		if now, _ := unix.SetfsuidRetUid(uid); now != uid {
			return -1, os.NewSyscallError("setfsuid", unix.EPERM)
		}
		return open()
	}
}

func readMountPoints() ([]string, error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	return mountPointsIn(string(table)), err
}

// mountPointsIn returns the mount points in a mountinfo table, sorted.
func mountPointsIn(table string) (points []string) {
	for mount := range mountinfo.Parse(table) {
		points = append(points, mount.Point)
	}
	slices.Sort(points)
	return points
}

// topmostBelow returns those of the sorted points that lie below directory with no other point in between.
func topmostBelow(points []string, directory string) (topmost []string) {
	for _, point := range points {
		if point != directory && subpath.Within(directory, point) && !slices.ContainsFunc(topmost, func(above string) bool { return subpath.Within(above, point) }) {
			topmost = append(topmost, point)
		}
	}
	return topmost
}
