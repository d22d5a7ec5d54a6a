package filter

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/session/internal/proctree"
)

// clockTick is the unit of the times in /proc.
const clockTick = 10 * time.Millisecond

// A File names a pipe or a terminal, whoever has it open.
type File struct{ device, inode uint64 }

// FileOf returns what fd is open on.
func FileOf(fd uintptr) File {
	var stat unix.Stat_t
	_ = unix.Fstat(int(fd), &stat) // on failure the zero File matches nothing
	return File{stat.Dev, stat.Ino}
}

// A process is what /proc said of one that a command has left.
type process struct {
	proctree.Process
	// running includes waiting for a processor or a disk.
	running bool
	used    time.Duration
	// opaque means that its descriptors cannot be seen, as under sudo.
	opaque bool
	writes []File

	// input is the pipe on its stdin, if that makes it a filter. unread and hasWriter describe that pipe.
	input     File
	unread    int
	hasWriter bool
	// filter is the result of source.
	filter *process
}

// source returns the nearest of p and its ancestors that is or may be a filter.
func (p *process) source(all map[int]*process) *process {
	for range len(all) { // a reused PID could make a cycle
		if p == nil || p.input != (File{}) || p.opaque {
			return p
		}
		p = all[p.Parent]
	}
	return nil
}

func (p *process) feeds(other *process) bool { return slices.Contains(p.writes, other.input) }

func (p *process) writesAny(files []File) bool {
	return slices.ContainsFunc(files, func(f File) bool { return slices.Contains(p.writes, f) })
}

// inspectAll reads each of members from /proc, and omits those that have ended.
// Reading ownStdin, the command's stdin, does not make a process a filter.
func inspectAll(members []proctree.Process, ownStdin File) map[int]*process {
	all := map[int]*process{}
	for _, member := range members {
		p, directory := &process{Process: member}, "/proc/"+strconv.Itoa(member.PID)
		// Read the state before the descriptors: those of a process that was already asleep are no longer being set up.
		stat := readStat(directory)
		if stat == nil || !p.readThreads(directory) {
			continue
		}
		for _, field := range stat[statUsed : statUsed+4] {
			ticks, _ := strconv.ParseInt(field, 10, 64)
			p.used += time.Duration(ticks) * clockTick
		}
		p.readOutputs(directory)
		p.readInput(directory, ownStdin, isBackgroundJob(stat))
		all[p.PID] = p
	}
	return all
}

// The fields of a stat file, counted from the one after the name.
const statState, statUsed, statIgnored = 0, 11, 30

func readStat(directory string) []string {
	text, _ := os.ReadFile(directory + "/stat") // it may have ended
	if fields := strings.Fields(string(text[bytes.LastIndexByte(text, ')')+1:])); len(fields) > statIgnored {
		return fields
	}
	return nil
}

// isBackgroundJob reports whether the process ignores SIGINT and SIGQUIT, as one does that a script's shell has started with &.
func isBackgroundJob(stat []string) bool {
	const both = 1<<(unix.SIGINT-1) | 1<<(unix.SIGQUIT-1)
	ignored, _ := strconv.ParseUint(stat[statIgnored], 10, 64)
	return ignored&both == both
}

func (p *process) readThreads(directory string) (alive bool) {
	threads, _ := os.ReadDir(directory + "/task") // it may have ended
	for _, thread := range threads {
		if stat := readStat(directory + "/task/" + thread.Name()); stat != nil && !strings.ContainsAny(stat[statState], "ZX") {
			if alive, p.running = true, strings.ContainsAny(stat[statState], "RD"); p.running {
				break
			}
		}
	}
	return alive
}

func (p *process) readOutputs(directory string) {
	descriptors, err := os.ReadDir(directory + "/fd")
	p.opaque = errors.Is(err, os.ErrPermission)
	for _, descriptor := range descriptors {
		// The link's mode tells how the file was opened.
		if link, err := descriptor.Info(); err == nil && link.Mode()&0o200 != 0 {
			if file, kind := identify(directory + "/fd/" + descriptor.Name()); kind == unix.S_IFIFO || kind == unix.S_IFCHR {
				p.writes = append(p.writes, file)
			}
		}
	}
}

// readInput sets p.input if p is a filter. The b of `a | b &` is a background job and no filter.
// The b of `b <fifo &` is a filter, since sh has no other way to start one.
func (p *process) readInput(directory string, ownStdin File, background bool) {
	path := directory + "/fd/0"
	file, kind := identify(path)
	if kind != unix.S_IFIFO || file == ownStdin {
		return
	}
	target, _ := os.Readlink(path)
	nameless := strings.HasPrefix(target, "pipe:")
	if nameless && background {
		return
	}
	p.input = file
	pipe, err := unix.Open(path, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(pipe)
	unread, _ := unix.IoctlGetUint32(pipe, unix.TIOCINQ)
	// A FIFO reports no hang-up to a reader that came after its last writer.
	polled := []unix.PollFd{{Fd: int32(pipe)}}
	_, _ = unix.Poll(polled, 0)
	p.unread, p.hasWriter = int(unread), nameless && polled[0].Revents&unix.POLLHUP == 0
}

// identify returns the File at path and its type, without waiting for the server of a remote file system.
func identify(path string) (_ File, kind uint16) {
	var stat unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, unix.STATX_TYPE|unix.STATX_INO, &stat) != nil {
		return File{}, 0
	}
	return File{unix.Mkdev(stat.Dev_major, stat.Dev_minor), stat.Ino}, stat.Mode & unix.S_IFMT
}
