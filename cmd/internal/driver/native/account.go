//go:build linux

package native

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/userns"
)

// maxDatabaseBytes bounds what is read of an image's passwd and group.
const maxDatabaseBytes = 16 << 20

// accountIn resolves an image's USER, which is NAME or UID with an optional :GROUP, in the image's own files.
func accountIn(image, user string, m userns.Mapping) (account envd.Account, _ error) {
	if user == "" {
		return account, nil
	}
	passwd, passwdErr := readInRoot(image, "/etc/passwd")
	group, groupErr := readInRoot(image, "/etc/group")
	err := cmp.Or(passwdErr, groupErr)
	if err == nil {
		account, err = parseUser(user, passwd, group)
	}
	if err != nil {
		return account, fmt.Errorf("the image's USER is %q: %w", user, err)
	}
	_, hasUID := m.UIDs.Outside(account.UID)
	_, hasGID := m.GIDs.Outside(account.GID)
	switch {
	case hasUID && hasGID:
		return account, nil
	case m.Kind == userns.Single:
		return account, fmt.Errorf("the image's USER is %q, and with one UID a sandbox has only root: %s", user, m.WhySingle)
	default:
		return account, fmt.Errorf("the image's USER is %q, which is %d:%d and beyond your range of IDs in /etc/subuid and /etc/subgid", user, account.UID, account.GID)
	}
}

// parseUser does as container engines do: a UID with no entry has the group 0.
func parseUser(user, passwd, group string) (account envd.Account, _ error) {
	const gidField = 3
	userName, groupName, _ := strings.Cut(user, ":")
	uid, fields, found := lookUp(passwd, cmp.Or(userName, "0"))
	if !found {
		return account, errors.New("its /etc/passwd has no such account")
	}
	if account.UID = uid; len(fields) > gidField {
		groupName = cmp.Or(groupName, fields[gidField])
	}
	if account.GID, _, found = lookUp(group, cmp.Or(groupName, "0")); !found {
		return account, errors.New("its /etc/group has no such group")
	}
	return account, nil
}

// lookUp takes a name or a number, for which fields may be nil. Root needs no entry.
func lookUp(database, key string) (id uint32, fields []string, found bool) {
	const idField = 2
	number, notNumber := strconv.ParseUint(key, 10, 32)
	for line := range strings.Lines(database) {
		if fields = strings.Split(strings.TrimSpace(line), ":"); len(fields) > idField {
			listed, err := strconv.ParseUint(fields[idField], 10, 32)
			if err == nil && (notNumber == nil && listed == number || notNumber != nil && fields[0] == key) {
				return uint32(listed), fields, true
			}
		}
	}
	return uint32(number), nil, notNumber == nil || key == "root"
}

// readInRoot resolves unsafePath as if directory were "/". What is missing or no regular file is empty.
func readInRoot(directory, unsafePath string) (string, error) {
	top, err := os.OpenFile(directory, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return "", err
	}
	defer top.Close()
	how := &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_NONBLOCK | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	fd, err := -1, error(unix.EAGAIN)
	// A mount or a rename anywhere on the machine can make a scoped lookup give up.
	for tries := 32; tries > 0 && errors.Is(err, unix.EAGAIN); tries-- {
		fd, err = unix.Openat2(int(top.Fd()), unsafePath, how)
	}
	if isAbsent(err) {
		return "", nil
	} else if err != nil {
		return "", &os.PathError{Op: "open", Path: unsafePath, Err: err}
	}
	file := os.NewFile(uintptr(fd), unsafePath)
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", err
	}
	text, err := io.ReadAll(io.LimitReader(file, maxDatabaseBytes))
	return string(text), err
}
