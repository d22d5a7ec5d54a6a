package confine

import (
	"errors"
	"os"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/internal/mountinfo"
)

// A source is what a mount takes from the old root. All are taken before the
// first is attached, or the copy of "/" would hold the new root too.
type source struct {
	fd      int    // a detached tree; for an overlay, its lower directory
	link    string // instead of fd, when the source is a link
	missing bool
	// below are the mounts under an overlay's lower directory, which it would not show.
	below []submount
}

type submount struct {
	path string
	tree int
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
	case m.GetKind() == linkpb.Mount_OVERLAY:
		below, err := b.cloneSubmounts(m.GetSource())
		return source{fd: fd, below: below}, err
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
		// These calls never fail: only the next one tells whether they took.
		defer unix.Setfsgid(oldGID) //nolint:errcheck // see above
		defer unix.Setfsuid(oldUID) //nolint:errcheck // see above
		if now, _ := unix.SetfsuidRetUid(uid); now != uid {
			return -1, os.NewSyscallError("setfsuid", unix.EPERM)
		}
		return open()
	}
}

// cloneSubmounts copies, read-only, the topmost mounts below directory.
func (b *builder) cloneSubmounts(directory string) ([]submount, error) {
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	var below []submount
	for _, path := range mountPointsBelow(string(table), directory) {
		fd, err := b.keep(openPath(unix.AT_FDCWD, path, unix.O_NOFOLLOW, unix.RESOLVE_NO_SYMLINKS))
		if err != nil {
			continue // covered by another mount, or out of this account's reach
		}
		tree, err := b.keep(cloneTree(fd, true))
		if err != nil {
			return nil, err
		}
		below = append(below, submount{path, tree})
	}
	return below, nil
}

// mountPointsBelow leaves out those that lie in another.
func mountPointsBelow(table, directory string) []string {
	var all []string
	for mount := range mountinfo.Parse(table) {
		if mount.Point != directory && Within(directory, mount.Point) {
			all = append(all, mount.Point)
		}
	}
	slices.Sort(all)
	var topmost []string
	for _, path := range all {
		if !slices.ContainsFunc(topmost, func(above string) bool { return Within(above, path) }) {
			topmost = append(topmost, path)
		}
	}
	return topmost
}
