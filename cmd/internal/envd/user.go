package envd

import (
	"cmp"
	"errors"
	"io"
	"strconv"
	"strings"
)

// maxDatabaseBytes bounds what is read of an image's passwd and group.
const maxDatabaseBytes = 16 << 20

// AccountOf resolves NAME or UID, with an optional :GROUP, in an image's files, which open returns.
func AccountOf(user string, open func(path string) (io.ReadCloser, error)) (account Account, _ error) {
	read := func(path string) (string, error) {
		file, err := open(path)
		if err != nil {
			return "", err
		}
		defer file.Close()
		text, err := io.ReadAll(io.LimitReader(file, maxDatabaseBytes))
		return string(text), err
	}
	passwd, passwdErr := read("/etc/passwd")
	group, groupErr := read("/etc/group")
	if err := cmp.Or(passwdErr, groupErr); err != nil {
		return account, err
	}
	return parseUser(user, passwd, group)
}

// parseUser does as container engines do: a UID with no entry has the group 0.
func parseUser(user, passwd, group string) (account Account, _ error) {
	const gidField = 3
	userName, groupName, _ := strings.Cut(user, ":")
	uid, fields, found := lookUp(passwd, cmp.Or(userName, "0"))
	if !found {
		return account, errors.New("the image's /etc/passwd has no such account")
	}
	if account.UID = uid; len(fields) > gidField {
		groupName = cmp.Or(groupName, fields[gidField])
	}
	if account.GID, _, found = lookUp(group, cmp.Or(groupName, "0")); !found {
		return account, errors.New("the image's /etc/group has no such group")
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
