//go:build linux

package native

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/userns"
)

// accountIn resolves NAME or UID, with an optional :GROUP, in the image's own files.
func accountIn(image, user string, m userns.Mapping) (account envd.Account, _ error) {
	if user == "" {
		return account, nil
	}
	account, err := envd.AccountOf(user, func(path string) (io.ReadCloser, error) { return openInRoot(image, path) })
	if err != nil {
		return account, err
	}
	_, hasUID := m.UIDs.Outside(account.UID)
	_, hasGID := m.GIDs.Outside(account.GID)
	switch {
	case hasUID && hasGID:
		return account, nil
	case m.Kind == userns.Single:
		return account, fmt.Errorf("with one UID a sandbox has only root: %s", m.WhySingle)
	default:
		return account, fmt.Errorf("%d:%d is beyond your range of IDs in /etc/subuid and /etc/subgid", account.UID, account.GID)
	}
}

// openInRoot resolves unsafePath as if directory were "/". What is missing or no regular file is empty.
func openInRoot(directory, unsafePath string) (io.ReadCloser, error) {
	empty := io.NopCloser(strings.NewReader(""))
	top, err := os.OpenFile(directory, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer top.Close()
	how := &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	fd, err := -1, error(unix.EAGAIN)
	// A mount or a rename anywhere on the machine can make a scoped lookup give up.
	for tries := 32; tries > 0 && errors.Is(err, unix.EAGAIN); tries-- {
		fd, err = unix.Openat2(int(top.Fd()), unsafePath, how)
	}
	if isAbsent(err) {
		return empty, nil
	} else if err != nil {
		return nil, &os.PathError{Op: "open", Path: unsafePath, Err: err}
	}
	file := os.NewFile(uintptr(fd), unsafePath)
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return empty, errors.Join(err, file.Close())
	}
	return file, nil
}
