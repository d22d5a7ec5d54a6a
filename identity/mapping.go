package identity

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
)

// An idMap is the text of a uid_map or a gid_map.
type idMap string

func readIDMap(name string) idMap {
	text, err := os.ReadFile("/proc/self/" + name)
	if err != nil {
		return "0 0 4294967295" // a kernel without user namespaces
	}
	return idMap(text)
}

// find reports whether the map has id, and how many IDs it has in all.
func (m idMap) find(id uint32) (found bool, total uint64) {
	for line := range strings.Lines(string(m)) {
		var first, outside, count uint64
		if _, err := fmt.Sscan(line, &first, &outside, &count); err == nil {
			found, total = found || first <= uint64(id) && uint64(id) < first+count, total+count
		}
	}
	return found, total
}

// FitNamespace returns an error if this user namespace does not map the account's UID and GID.
// It drops the supplementary groups that the namespace does not map, which no file in it can have.
func (a *Account) FitNamespace() error {
	groups := readIDMap("gid_map")
	hasUID, uids := readIDMap("uid_map").find(a.UID)
	switch hasGID, _ := groups.find(a.GID); {
	case hasUID && hasGID:
	case uids == 1:
		return errors.New("this user namespace has one UID and one GID, and so no other account: " +
			"more take the uidmap package, and a range in /etc/subuid and /etc/subgid when it is made")
	default:
		return errors.New("this user namespace does not map those IDs")
	}
	a.Groups = slices.DeleteFunc(a.Groups, func(gid uint32) bool {
		found, _ := groups.find(gid)
		return !found
	})
	return nil
}

// CanJoinGroups is false in a user namespace that forbids it, as one with a single GID does.
func CanJoinGroups() bool {
	rule, _ := os.ReadFile("/proc/self/setgroups") // a kernel without it forbids nothing
	return !strings.HasPrefix(string(rule), "deny")
}
