package history

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// maxNotices bounds the notices between two steps. If there are more, the next step scans everything.
	maxNotices = 100_000
	// drainPause lets the kernel gather events, so that a busy command wakes the daemon seldom.
	drainPause = 20 * time.Millisecond

	liveEvents = unix.IN_MODIFY | unix.IN_ATTRIB | unix.IN_CLOSE_WRITE | unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_EXCL_UNLINK
	// upperEvents tell that something of the image has been copied up, in a directory that has no watch yet.
	upperEvents = unix.IN_CREATE | unix.IN_MOVED_TO
)

// A notice says that a name may have changed.
type notice struct {
	directory *directory
	name      string
}

// A watcher is one inotify instance. Without one it watches nothing, and every step is a scan.
type watcher struct {
	// fd is negative if there is no instance. stop is an eventfd that ends listen.
	fd, stop  int
	listening sync.WaitGroup
	// heard is called after each batch of events. It must not block.
	heard func()

	mu sync.Mutex
	// room is how many watches there may be.
	room          int
	byID          map[int]*directory
	notices       map[notice]bool
	traces        traces
	hasOverflowed bool
	buffer        []byte
}

// newWatcher leaves half of the account's watches to its other programs.
func newWatcher(heard func()) *watcher {
	w := &watcher{fd: -1, heard: heard, room: math.MaxInt, byID: map[int]*directory{}, traces: newTraces(), buffer: make([]byte, 32<<10)}
	if text, err := os.ReadFile("/proc/sys/fs/inotify/max_user_watches"); err == nil {
		if limit, err := strconv.Atoi(strings.TrimSpace(string(text))); err == nil {
			w.room = limit / 2
		}
	}
	var err error
	if w.stop, err = unix.Eventfd(0, unix.EFD_CLOEXEC); err != nil {
		return w
	}
	if w.fd, err = unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC); err != nil {
		_ = unix.Close(w.stop)
		return w
	}
	w.listening.Go(w.listen)
	return w
}

// close returns once heard is no longer called.
func (w *watcher) close() {
	if w.fd >= 0 {
		_, _ = unix.Write(w.stop, binary.NativeEndian.AppendUint64(nil, 1)) // the eventfd's counter cannot be full
		w.listening.Wait()
		_ = unix.Close(w.stop)
		_ = unix.Close(w.fd)
	}
}

// listen keeps the kernel's queue from overflowing. It waits on a thread of its own: Go's poller would wake for every event.
func (w *watcher) listen() {
	for {
		waited := []unix.PollFd{{Fd: int32(w.stop), Events: unix.POLLIN}, {Fd: int32(w.fd), Events: unix.POLLIN}}
		if _, err := unix.Poll(waited, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || waited[0].Revents != 0 {
			return
		}
		w.mu.Lock()
		w.drain()
		w.mu.Unlock()
		w.heard()
		_, _ = unix.Poll(waited[:1], int(drainPause.Milliseconds())) // the next Poll sees any error or stop
	}
}

// drain needs the lock. It reads only what is queued now, so a command cannot keep it going.
func (w *watcher) drain() {
	queued, err := unix.IoctlGetInt(w.fd, unix.TIOCINQ)
	for n := 0; queued > 0 && err == nil; queued -= n {
		n, err = unix.Read(w.fd, w.buffer)
		for rest := w.buffer[:max(n, 0)]; len(rest) > 0; {
			id, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
			cookie := binary.NativeEndian.Uint32(rest[8:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			w.note(int(id), mask, cookie, string(bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")))
			rest = rest[end:]
		}
	}
	w.hasOverflowed = w.hasOverflowed || err != nil
}

func (w *watcher) note(id int, mask, cookie uint32, name string) {
	switch d := w.byID[id]; {
	case mask&unix.IN_IGNORED != 0:
		delete(w.byID, id)
	case mask&unix.IN_Q_OVERFLOW != 0 || len(w.notices) >= maxNotices:
		w.hasOverflowed = true
	case d != nil && name != "": // an event without a name is also reported in the parent
		if w.notices == nil {
			w.notices = map[notice]bool{}
		}
		w.notices[notice{d, name}] = true
		w.traces.note(notice{d, name}, mask, cookie, id == d.watches[0])
	}
}

// take returns all that has happened since it was last called.
func (w *watcher) take() (notices map[notice]bool, doubted []*directory, hasOverflowed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.fd >= 0 {
		w.drain()
	}
	notices, doubted, hasOverflowed = w.notices, w.traces.doubted(), w.hasOverflowed
	w.notices, w.traces, w.hasOverflowed = nil, newTraces(), false
	return notices, doubted, hasOverflowed
}

// add watches, for d, the directories that are open as live and as upper.
// wasWatched says that d already had watches on these same directories.
func (w *watcher) add(d *directory, live, upper int) (wasWatched, isWatched bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	wasWatched, isWatched = true, true
	for i, wanted := range [...]struct {
		fd   int
		mask uint32
	}{{live, liveEvents}, {upper, upperEvents}} {
		old, id := d.watches[i], 0
		hadOne := w.byID[old] == d
		if wanted.fd != noDirectory {
			if w.fd >= 0 && (hadOne || len(w.byID) < w.room) {
				// The kernel gives a directory that is watched already the same ID, wherever it has been moved.
				id, _ = unix.InotifyAddWatch(w.fd, pathOf(wanted.fd), wanted.mask|unix.IN_MASK_ADD)
			}
			isWatched, wasWatched = isWatched && id > 0, wasWatched && hadOne && id == old
		}
		if hadOne && id != old {
			w.end(old)
		}
		if d.watches[i] = id; id > 0 {
			w.byID[id] = d
		}
	}
	return wasWatched, isWatched
}

// remove ends the watches of d, unless add has given them to another directory.
func (w *watcher) remove(d *directory) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range d.watches {
		if w.byID[id] == d {
			w.end(id)
		}
	}
}

func (w *watcher) end(id int) {
	_, _ = unix.InotifyRmWatch(w.fd, uint32(id)) // the kernel may have ended it
	delete(w.byID, id)
}
