package stagefile

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// foreignLockPatience is how long Sweep keeps a stage file that was made under another kernel, whose locks it cannot see.
	foreignLockPatience = 24 * time.Hour
	maxRemembered       = 4096
)

// kernel names this boot of this machine. It is nil if /proc does not tell.
var kernel = sync.OnceValue(func() []byte {
	boot, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return nil
	}
	sum := sha256.Sum256(boot)
	return sum[:half]
})

var hasProc = sync.OnceValue(func() error { return unix.Access("/proc/self/fd", unix.F_OK) })

// Create opens a new file with no name in dir, for writing. File systems refuse
// that in various ways, so after any error try a name from [Reserve].
func Create(dir int, perm uint32) (*os.File, error) {
	if err := hasProc(); err != nil { // which Link needs
		return nil, err
	}
	return openHere(dir, unix.O_WRONLY|unix.O_TMPFILE, perm)
}

// linksByPath is set once the kernel has refused to link a descriptor itself, as it does before Linux 6.10. That is faster than /proc.
var linksByPath atomic.Bool

// Link gives a file from [Create] a name that is not taken.
func Link(file *os.File, dir int, name string) error {
	if !linksByPath.Load() {
		switch err := unix.Linkat(int(file.Fd()), "", dir, name, unix.AT_EMPTY_PATH); {
		case err == nil, errors.Is(err, unix.EEXIST):
			return err
		case errors.Is(err, unix.ENOENT):
			linksByPath.Store(true)
		}
	}
	for {
		err := unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(int(file.Fd())), dir, name, unix.AT_SYMLINK_FOLLOW)
		if !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// Reserve returns a new stage name for dir. Sweepers spare it until release is
// called or this process ends.
func Reserve(dir int) (name string, release func()) {
	// The lock is on a byte of the directory, so that it is there before the name, and never bothers the file's users.
	i := newID()
	holder, err := openHere(dir, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return i.name(), func() {}
	}
	if unix.FcntlFlock(holder.Fd(), unix.F_OFD_SETLK, i.lock(unix.F_RDLCK)) == nil {
		copy(i[:half], kernel())
	}
	return i.name(), func() { _ = holder.Close() }
}

func (i id) lock(kind int16) *unix.Flock_t {
	return &unix.Flock_t{Type: kind, Start: int64(binary.BigEndian.Uint64(i[half:]) >> 2), Len: 1}
}

// A Sweeper removes the stage files of writers that are gone. The zero value is
// ready, and safe for concurrent use.
type Sweeper struct {
	mu    sync.Mutex
	swept map[[2]uint64]struct{}
}

// Sweep clears dir as far as it may, unless this Sweeper has done so lately.
func (s *Sweeper) Sweep(dir int) {
	if s.isNew(dir) {
		sweep(dir, time.Now())
	}
}

func (s *Sweeper) isNew(dir int) bool {
	var stat unix.Stat_t
	if unix.Fstat(dir, &stat) != nil {
		return false
	}
	key := [2]uint64{stat.Dev, stat.Ino}
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, seen := s.swept[key]; seen {
		return false
	}
	if s.swept == nil || len(s.swept) == maxRemembered {
		s.swept = map[[2]uint64]struct{}{}
	}
	s.swept[key] = struct{}{}
	return true
}

func sweep(dir int, now time.Time) {
	listing, err := openHere(dir, unix.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return
	}
	defer listing.Close()
	for err == nil {
		var names []string
		names, err = listing.Readdirnames(1024)
		for _, name := range names {
			if IsName(name) && isAbandoned(listing, name, now) {
				_ = unix.Unlinkat(dir, name, 0) // it may be another account's
			}
		}
	}
}

func isAbandoned(listing *os.File, name string, now time.Time) bool {
	var i id
	_, _ = hex.Decode(i[:], []byte(name[len(prefix):])) // IsName has checked it
	if bytes.Equal(i[:half], kernel()) {
		lock := i.lock(unix.F_WRLCK)
		return unix.FcntlFlock(listing.Fd(), unix.F_OFD_GETLK, lock) == nil && lock.Type == unix.F_UNLCK
	}
	var stat unix.Stat_t
	err := unix.Fstatat(int(listing.Fd()), name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	return err == nil && now.Sub(time.Unix(stat.Ctim.Unix())) > foreignLockPatience
}

func openHere(dir, flags int, perm uint32) (*os.File, error) {
	for {
		switch fd, err := unix.Openat(dir, ".", flags|unix.O_CLOEXEC, perm); {
		case err == nil:
			return os.NewFile(uintptr(fd), "the file"), nil
		case !errors.Is(err, unix.EINTR):
			return nil, err
		}
	}
}
