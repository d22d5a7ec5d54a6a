package listen

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// Unix listens on a socket that only the daemon's own user can open. Close removes it.
func Unix(path string) (net.Listener, error) {
	listener, err := listenUnix(path)
	if err != nil {
		return nil, fmt.Errorf("cannot listen on the socket %s: %w", path, err)
	}
	return listener, nil
}

func listenUnix(path string) (net.Listener, error) {
	const maxPathBytes = len(unix.RawSockaddrUnix{}.Path) - 1
	switch {
	case !filepath.IsAbs(path): // this also refuses an abstract name, which anyone could dial
		return nil, errors.New("its path must be absolute")
	case len(path) > maxPathBytes:
		return nil, fmt.Errorf("its path may have %d bytes", maxPathBytes)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, err
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	// Linux gives the file the mode that the socket has before bind, so it is never looser.
	config := net.ListenConfig{Control: func(_, _ string, socket syscall.RawConn) error {
		var chmodErr error
		err := socket.Control(func(fd uintptr) { chmodErr = unix.Fchmod(int(fd), 0o600) })
		return errors.Join(err, chmodErr)
	}}
	listener, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err != nil || info.Mode().Perm()&0o077 != 0 {
		return nil, errors.Join(errors.New("its file system does not keep it private: choose another place"), err, listener.Close())
	}
	return listener, nil
}

// removeStale removes a socket that a dead daemon left, and nothing else.
func removeStale(path string) error {
	switch info, err := os.Lstat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode().Type() != fs.ModeSocket:
		return errors.New("another kind of file is there")
	}
	switch probe, err := net.Dial("unix", path); {
	case err == nil:
		return errors.Join(errors.New("another process is listening on it"), probe.Close())
	case errors.Is(err, unix.ECONNREFUSED):
		return os.Remove(path)
	default:
		return err
	}
}
