// Package identity decides who commands run as, and makes a process that account.
package identity

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// maxDatabaseBytes bounds /etc/passwd and /etc/group, which root in a Session can replace.
	maxDatabaseBytes = 16 << 20

	passwdFields, groupFields = 7, 4
)

// An Account is a user to run as, with the groups that a login would give it.
type Account struct {
	UID, GID uint32
	// Groups are sorted.
	Groups []uint32
	// Name is empty for an account that /etc/passwd does not list.
	Name, Home, Shell string
}

// Equal reports whether commands could tell the two apart.
func (a *Account) Equal(b *Account) bool {
	return a.UID == b.UID && a.GID == b.GID && slices.Equal(a.Groups, b.Groups) && a.Name == b.Name && a.Home == b.Home && a.Shell == b.Shell
}

// Accounts are /etc/passwd and /etc/group at one moment. They are parsed here because os/user does not tell the shell.
type Accounts struct{ passwd, group string }

// ReadAccounts takes a file that is missing, or no regular file, as empty.
func ReadAccounts() (Accounts, error) {
	passwd, passwdErr := readDatabase("/etc/passwd")
	group, groupErr := readDatabase("/etc/group")
	return Accounts{passwd, group}, cmp.Or(passwdErr, groupErr)
}

// openDatabase follows no link in /proc, by which root in a Session could lead it to a directory that the daemon holds.
func openDatabase(path string) (*os.File, error) {
	// O_NONBLOCK: a FIFO with no writer would park this thread.
	const flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{Flags: flags, Resolve: unix.RESOLVE_NO_MAGICLINKS})
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) { // without openat2 no Session can be confined anyway
		return os.OpenFile(path, flags, 0)
	} else if err != nil {
		return nil, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(fd), path), nil
}

func readDatabase(path string) (string, error) {
	file, err := openDatabase(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", err
	}
	text, err := io.ReadAll(io.LimitReader(file, maxDatabaseBytes+1))
	if len(text) > maxDatabaseBytes {
		return "", fmt.Errorf("%s is longer than %d bytes", path, maxDatabaseBytes)
	}
	return string(text), err
}

// ByID returns uid's account, with gid as its primary group. One that is not listed has the home "/".
func (a Accounts) ByID(uid, gid uint32) *Account {
	for id, fields := range entries(a.passwd, passwdFields) {
		if id == uid {
			return a.accountOf(fields, uid, gid)
		}
	}
	return &Account{UID: uid, GID: gid, Groups: []uint32{gid}, Home: "/"}
}

// Names returns the names of a user and a group, or their numbers if they have none.
func (a Accounts) Names(uid, gid uint32) (user, group string) {
	name := func(database string, fieldCount int, id uint32) string {
		number := strconv.FormatUint(uint64(id), 10)
		if _, fields, _ := lookUp(database, fieldCount, number); fields != nil {
			return fields[0]
		}
		return number
	}
	return name(a.passwd, passwdFields, uid), name(a.group, groupFields, gid)
}

func (a Accounts) accountOf(fields []string, uid, gid uint32) *Account {
	account := &Account{UID: uid, GID: gid, Groups: []uint32{gid}, Name: fields[0], Home: fields[5], Shell: fields[6]}
	for id, fields := range entries(a.group, groupFields) {
		if slices.Contains(strings.Split(fields[3], ","), account.Name) {
			account.Groups = append(account.Groups, id)
		}
	}
	slices.Sort(account.Groups)
	account.Groups = slices.Compact(account.Groups)
	return account
}

// Find reads NAME or UID, with an optional :GROUP, as container engines do.
// A UID that is not listed has the group 0, and a GROUP is then the account's only one.
func (a Accounts) Find(user string) (*Account, error) {
	name, group, hasGroup := strings.Cut(user, ":")
	if name == "" || hasGroup && group == "" {
		return nil, fmt.Errorf("the user %q is not NAME or UID, with an optional :GROUP", user)
	}
	uid, fields, found := lookUp(a.passwd, passwdFields, name)
	if !found {
		return nil, fmt.Errorf("/etc/passwd has no account %q", name)
	}
	account := a.ByID(uid, 0)
	if fields != nil {
		gid, isID := parseID(fields[3])
		if !isID {
			return nil, fmt.Errorf("/etc/passwd gives the account %q no group", name)
		}
		account = a.accountOf(fields, uid, gid)
	}
	if hasGroup {
		if account.GID, _, found = lookUp(a.group, groupFields, group); !found {
			return nil, fmt.Errorf("/etc/group has no group %q", group)
		}
		account.Groups = []uint32{account.GID}
	}
	return account, nil
}

// lookUp takes a name or a number. Neither a number nor root needs an entry, and fields are then nil.
func lookUp(database string, fieldCount int, key string) (id uint32, fields []string, found bool) {
	number, isNumber := parseID(key)
	for id, fields := range entries(database, fieldCount) {
		if isNumber && id == number || !isNumber && fields[0] == key {
			return id, fields, true
		}
	}
	return number, nil, isNumber || key == "root"
}

func parseID(text string) (uint32, bool) {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil || id == math.MaxUint32 { // the last ID means "unchanged" to the kernel
		return 0, false
	}
	return uint32(id), true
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
			if id, isID := parseID(fields[2]); isID && !yield(id, fields) {
				return
			}
		}
	}
}
