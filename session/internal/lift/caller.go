package lift

import (
	"bytes"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/session/internal/confine"
)

// A caller is a thread that waits in a rename.
type caller struct {
	id int
	// directory is the thread's directory in /proc.
	directory string
	root      int
}

func openCaller(id int) (c *caller, err error) {
	c = &caller{id: id, directory: "/proc/" + strconv.Itoa(id)}
	c.root, err = unix.Open(c.directory+"/root", unix.O_PATH|unix.O_CLOEXEC, 0)
	return c, err
}

func (c *caller) close() { _ = unix.Close(c.root) }

// pathOf returns an operand as a path from the caller's root, or "" if it cannot tell.
// The path is not cleaned, since ".." may follow a link.
func (c *caller) pathOf(operand confine.Operand) string {
	name := c.readString(operand.Path)
	if name == "" || path.IsAbs(name) {
		return strings.TrimRight(name, "/")
	}
	link := "/cwd"
	if operand.Directory != unix.AT_FDCWD {
		link = "/fd/" + strconv.Itoa(operand.Directory)
	}
	// The kernel gives both links relative to the top of the mount namespace, which is not the caller's root after a chroot.
	start, startErr := os.Readlink(c.directory + link)
	root, rootErr := os.Readlink(c.directory + "/root")
	start, isWithin := subpath.Name(root, start)
	if startErr != nil || rootErr != nil || !isWithin {
		return ""
	}
	return strings.TrimRight("/"+start+"/"+name, "/")
}

func (c *caller) readString(address uint64) string {
	// Linux reads up to the first page that is not mapped.
	var text [unix.PathMax]byte
	n, _ := unix.ProcessVMReadv(c.id,
		[]unix.Iovec{{Base: &text[0], Len: unix.PathMax}}, []unix.RemoteIovec{{Base: uintptr(address), Len: unix.PathMax}}, 0)
	return string(text[:max(0, bytes.IndexByte(text[:max(0, n)], 0))])
}

// lookUp returns a handle on a directory. No link leads it out of the caller's root.
func (c *caller) lookUp(unsafePath string, flags uint64) (int, error) {
	return openHandle(c.root, unsafePath, flags, unix.RESOLVE_IN_ROOT|unix.RESOLVE_NO_MAGICLINKS)
}

func (c *caller) isOverlayDirectory(unsafePath string) bool {
	fd, err := c.lookUp(unsafePath, unix.O_NOFOLLOW)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	return isOverlay(fd)
}

// open returns the entry at a result of pathOf, which need not exist.
func (c *caller) open(unsafePath string) (e entry, err error) {
	parent, name := path.Split(unsafePath)
	if name == "" || name == "." || name == ".." {
		return e, unix.EINVAL
	}
	e.name = name
	e.parent, err = c.lookUp(parent, 0)
	return e, err
}
