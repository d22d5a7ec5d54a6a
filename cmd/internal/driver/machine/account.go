package machine

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"
	"strings"

	"a13n-sandbox/proto/nofollow"
)

// An account is who the command runs as.
type account struct {
	UID, GID int
}

// chooseAccount reads --user, which is NAME or UID, with an optional :GROUP.
func chooseAccount(flag string) (account, error) {
	caller := account{os.Geteuid(), os.Getegid()}
	if flag == "" && caller.UID != 0 {
		return caller, nil
	}
	chosen, err := lookUpAccount(cmp.Or(flag, "nobody"))
	switch {
	case err != nil:
		return chosen, fmt.Errorf("--user: %w", err)
	case caller.UID != 0 && chosen != caller:
		return chosen, fmt.Errorf("--user %s: only root can run a command as another account than its own, which is %d:%d", flag, caller.UID, caller.GID)
	default:
		return chosen, nil
	}
}

func lookUpAccount(text string) (account, error) {
	name, group, hasGroup := strings.Cut(text, ":")
	found, err := user.Lookup(name)
	if isNumber(name) {
		found, err = user.LookupId(name)
	}
	if err != nil {
		return account{}, err
	}
	if hasGroup && isNumber(group) {
		found.Gid = group
	} else if hasGroup {
		named, err := user.LookupGroup(group)
		if err != nil {
			return account{}, err
		}
		found.Gid = named.Gid
	}
	uid, uidErr := strconv.Atoi(found.Uid)
	gid, gidErr := strconv.Atoi(found.Gid)
	return account{uid, gid}, errors.Join(uidErr, gidErr)
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// canEnter goes by the directory's own mode, and by the account's first group alone.
func (a account) canEnter(directory string) bool {
	stat, err := nofollow.Lstat(directory + "/")
	if err != nil {
		return false
	}
	mode := stat.Mode
	if int(stat.UID) == a.UID {
		mode >>= 6
	} else if int(stat.GID) == a.GID {
		mode >>= 3
	}
	return mode&1 != 0
}

func canEnterAsCaller(directory string) bool {
	_, err := os.Stat(directory + "/.")
	return err == nil
}
