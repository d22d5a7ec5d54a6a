package audit

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// readerPatience is how long a slow reader of stderr holds operations back before they are refused.
const readerPatience = 2 * time.Second

// A sink is an open log: a regular file, or whatever stderr is.
type sink struct {
	file    *os.File
	fd      int
	regular bool
	// torn means that the file ends in the middle of an earlier daemon's line.
	torn bool
}

func openSink(path string, account *separateAccount) (*sink, error) {
	if path == Stderr {
		return adoptStderr()
	}
	if err := prepareDirectory(filepath.Dir(path), account); err != nil {
		return nil, err
	}
	// O_NONBLOCK: a FIFO could park this thread.
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY, 0o600)
	if errors.Is(err, unix.ELOOP) {
		return nil, fmt.Errorf("%s is a symbolic link: name the file itself, or - for stderr", path)
	} else if err != nil {
		return nil, err
	}
	s := &sink{file: file, fd: int(file.Fd()), regular: true}
	if err := s.claim(path, account); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

// claim checks that the file is the daemon's alone, and keeps it so.
func (s *sink) claim(path string, account *separateAccount) error {
	var stat unix.Stat_t
	switch err := unix.Fstat(s.fd, &stat); {
	case err != nil:
		return err
	case stat.Mode&unix.S_IFMT != unix.S_IFREG:
		return fmt.Errorf("%s is not a regular file", path)
	case stat.Nlink > 1:
		return fmt.Errorf("%s has a second hard link: remove that one", path)
	case canWrite(account, path, &stat):
		return errReachable(path, account)
	case stat.Uid != uint32(os.Geteuid()):
		return fmt.Errorf("%s belongs to user %d, not to the daemon's", path, stat.Uid)
	}
	var last [1]byte
	if n, _ := s.file.ReadAt(last[:], stat.Size-1); n == 1 {
		s.torn = last[0] != '\n'
	}
	if stat.Mode&0o7777 == 0o600 {
		return nil // no chmod is needed, and an append-only file would refuse one
	}
	return s.file.Chmod(0o600)
}

func adoptStderr() (*sink, error) {
	info, err := os.Stderr.Stat()
	if err != nil {
		return nil, err
	}
	// The Go runtime also puts the null device in place of a stderr that was closed.
	if null, err := os.Stat(os.DevNull); err == nil && os.SameFile(info, null) {
		return nil, errors.New("stderr is closed, or is the null device")
	}
	// Sharing os.Stderr with the daemon's own log keeps their lines from interleaving.
	return &sink{file: os.Stderr, fd: unix.Stderr, regular: info.Mode().IsRegular()}, nil
}

func (s *sink) close() {
	if s.file != os.Stderr {
		_ = s.file.Close()
	}
}

func (s *sink) isDeleted() bool {
	var stat unix.Stat_t
	return unix.Fstat(s.fd, &stat) == nil && stat.Nlink == 0
}

// reserve has the file system set bytes aside past the file's end. A pipe can
// only be asked whether it would take a line now.
func (s *sink) reserve(bytes int64, patient bool) error {
	if !s.regular {
		return s.awaitReader(patient)
	}
	var stat unix.Stat_t
	var limit unix.Rlimit
	if err := errors.Join(unix.Fstat(s.fd, &stat), unix.Getrlimit(unix.RLIMIT_FSIZE, &limit)); err != nil {
		return err
	}
	if uint64(stat.Size+bytes) > limit.Cur {
		return unix.EFBIG
	}
	// Asked each time, because truncating the file gives the blocks back.
	err := error(unix.EINTR)
	for errors.Is(err, unix.EINTR) {
		err = unix.Fallocate(s.fd, unix.FALLOC_FL_KEEP_SIZE, stat.Size, bytes)
	}
	if !errors.Is(err, unix.EOPNOTSUPP) {
		return err
	}
	var disk unix.Statfs_t
	if err := unix.Fstatfs(s.fd, &disk); err != nil {
		return err
	}
	if disk.Blocks > 0 && disk.Bavail*uint64(disk.Bsize) < uint64(bytes) {
		return unix.ENOSPC
	}
	return nil
}

func (s *sink) write(line []byte, patient bool) (int, error) {
	if !s.regular {
		if err := s.awaitReader(patient); err != nil {
			return 0, err
		}
	}
	if s.torn {
		if _, err := s.file.WriteString("\n"); err != nil {
			return 0, err
		}
		s.torn = false
	}
	return s.file.Write(line)
}

// awaitReader returns nil when a line can be written without blocking.
func (s *sink) awaitReader(patient bool) error {
	deadline := time.Now()
	if patient {
		deadline = deadline.Add(readerPatience)
	}
	for {
		polled := []unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLOUT}}
		switch _, err := unix.Poll(polled, int(max(0, time.Until(deadline).Milliseconds()))); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return err
		case polled[0].Revents == unix.POLLOUT:
			return nil
		case polled[0].Revents == 0:
			return errors.New("stderr is not being read")
		default:
			return errors.New("stderr has been closed")
		}
	}
}
