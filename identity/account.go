// Package identity decides who commands run as, and makes a process that account.
package identity

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strconv"
	"strings"
)

// An Account is a user to run as, with the groups that a login would give it.
type Account struct {
	UID, GID          uint32
	Groups            []uint32
	Name, Home, Shell string
}

// Lookup reads uid's account from /etc/passwd and /etc/group, with gid as its
// primary group. It parses them itself because os/user does not tell the shell.
func Lookup(uid, gid uint32) (*Account, error) {
	passwd, err := os.ReadFile("/etc/passwd")
	if err != nil {
		return nil, err
	}
	group, err := os.ReadFile("/etc/group")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return parseAccount(string(passwd), string(group), uid, gid)
}

func parseAccount(passwd, group string, uid, gid uint32) (*Account, error) {
	for id, fields := range entries(passwd, 7) {
		if id != uid {
			continue
		}
		account := &Account{UID: uid, GID: gid, Groups: []uint32{gid}, Name: fields[0], Home: fields[5], Shell: fields[6]}
		for id, fields := range entries(group, 4) {
			if slices.Contains(strings.Split(fields[3], ","), account.Name) {
				account.Groups = append(account.Groups, id)
			}
		}
		slices.Sort(account.Groups)
		account.Groups = slices.Compact(account.Groups)
		return account, nil
	}
	return nil, fmt.Errorf("uid %d has no entry in /etc/passwd: create the account with useradd, or choose another", uid)
}

// entries yields the ID and fields of each well-formed line. Both files keep the ID third.
func entries(database string, fieldCount int) iter.Seq2[uint32, []string] {
	return func(yield func(uint32, []string) bool) {
		for line := range strings.Lines(database) {
			fields := strings.Split(strings.TrimSpace(line), ":")
			// An account without a name would be a member of every group that lists none.
			if len(fields) != fieldCount || fields[0] == "" || strings.HasPrefix(fields[0], "#") {
				continue
			}
			if id, err := strconv.ParseUint(fields[2], 10, 32); err == nil && !yield(uint32(id), fields) {
				return
			}
		}
	}
}
