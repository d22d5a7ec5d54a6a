package history

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/identity"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A writer is a process that has a file open for writing, or can write it through memory.
type writer struct {
	pid       int
	path      string
	isMapping bool
}

// findWriters returns the writers among processes. It skips those that have ended, and those that the daemon may not inspect.
func findWriters(processes []int) (writers []writer) {
	for _, pid := range processes {
		found, err := writersIn(pid)
		if errors.Is(err, fs.ErrPermission) && os.Geteuid() == 0 {
			asOwnerOf(pid, func() { found, _ = writersIn(pid) })
		}
		writers = append(writers, found...)
	}
	return writers
}

// asOwnerOf runs work with the file system IDs of a process.
// Root in a container lacks CAP_SYS_PTRACE, and cannot inspect the process otherwise.
func asOwnerOf(pid int, work func()) {
	var owner unix.Stat_t
	if unix.Stat("/proc/"+strconv.Itoa(pid), &owner) != nil {
		return
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	gid, _ := unix.SetfsgidRetGid(int(owner.Gid))
	uid, _ := unix.SetfsuidRetUid(int(owner.Uid))
	work()
	_, _ = unix.SetfsuidRetUid(uid)
	_, _ = unix.SetfsgidRetGid(gid)
	_ = identity.ForbidInspection() // a change of IDs resets the dumpable flag
}

func writersIn(pid int) (writers []writer, _ error) {
	directory := "/proc/" + strconv.Itoa(pid)
	maps, err := os.ReadFile(directory + "/maps")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(string(maps)) {
		// No field before the path has a slash.
		_, rest, _ := strings.Cut(line, " ")
		if start := strings.IndexByte(rest, '/'); start > len("rwxs") && rest[1] == 'w' && rest[3] == 's' {
			name := strings.TrimSuffix(rest[start:], "\n")
			writers = append(writers, writer{pid, strings.ReplaceAll(name, `\012`, "\n"), true})
		}
	}
	fd, err := unix.Open(directory+"/fd", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return writers, err
	}
	defer unix.Close(fd)
	names, err := readNames(fd)
	var target [unix.PathMax]byte
	for _, name := range names {
		// The link's own mode tells how the file was opened.
		var link unix.Stat_t
		n, err := unix.Readlinkat(fd, name, target[:])
		if errors.Is(err, fs.ErrPermission) { // CAP_SYS_ADMIN is enough for the maps, but not for this
			return writers, err
		}
		if err == nil && target[0] == '/' && unix.Fstatat(fd, name, &link, unix.AT_SYMLINK_NOFOLLOW) == nil && link.Mode&unix.S_IWUSR != 0 {
			writers = append(writers, writer{pid, string(target[:n]), false})
		}
	}
	return writers, err
}

func (w writer) describe() *eipv1.FileWriter {
	described := &eipv1.FileWriter{Pid: uint32(w.pid), Path: []byte(w.path)}
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", w.pid)) // it may have ended
	described.Program = validText(strings.TrimSuffix(string(name), "\n"))
	// NSpid lists the process's ID in each PID namespace, the innermost last.
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", w.pid))
	_, ids, _ := strings.Cut(string(status), "\nNSpid:")
	ids, _, _ = strings.Cut(ids, "\n")
	if inner, err := strconv.ParseUint(ids[strings.LastIndexByte(ids, '\t')+1:], 10, 32); err == nil {
		described.Pid = uint32(inner)
	}
	return described
}
