package userns

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// minRange reaches nobody, 65534, which apt and many images need.
	minRange = 65535

	// Root's range, unless it has an entry, lies above those that useradd and systemd hand out, and below 2^31.
	defaultRootStart = 0x7100_0000
	defaultRootCount = 1 << 24
)

// Find returns this user's Mapping. It reads a few small files, and does not try to make a namespace.
// An ordinary user whose PATH has no newuidmap gets Single.
func Find() (Mapping, error) {
	uid, gid := uint32(os.Geteuid()), uint32(os.Getegid())
	if uid == 0 {
		return findForRoot()
	}
	m, err := findRange(uid, gid)
	if err != nil {
		return Mapping{Kind: Single, UIDs: Extents{{0, uid, 1}}, GIDs: Extents{{0, gid, 1}}, WhySingle: err.Error()}, nil
	}
	return m, nil
}

func findRange(uid, gid uint32) (Mapping, error) {
	for _, program := range []string{"newuidmap", "newgidmap"} {
		if _, err := exec.LookPath(program); err != nil {
			return Mapping{}, fmt.Errorf("there is no %s: install the uidmap package", program)
		}
	}
	owners := []string{strconv.FormatUint(uint64(uid), 10)}
	if account, err := user.Current(); err == nil {
		owners = append(owners, account.Username)
	}
	uids, hasUIDs := subordinate("/etc/subuid", owners, uid)
	gids, hasGIDs := subordinate("/etc/subgid", owners, gid)
	if !hasUIDs || !hasGIDs {
		return Mapping{}, fmt.Errorf("the uidmap package needs a range of 65536 IDs for %s in /etc/subuid and /etc/subgid: "+
			"add one with usermod --add-subuids and --add-subgids", owners[len(owners)-1])
	}
	if set, _ := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0); set == 1 {
		return Mapping{}, errors.New("the programs of the uidmap package are set-user-ID, and this process runs with no_new_privs")
	}
	return Mapping{Kind: Range, UIDs: around(uid, uids), GIDs: around(gid, gids)}, nil
}

// around puts own at UserID, and the range on both sides of it.
func around(own uint32, r Extent) Extents {
	return Extents{{0, r.Outside, UserID}, {UserID, own, 1}, {UserID + 1, r.Outside + UserID, r.Count - UserID}}
}

func findForRoot() (Mapping, error) {
	uids, uidErr := rootRange("/etc/subuid", "/proc/self/uid_map")
	gids, gidErr := rootRange("/etc/subgid", "/proc/self/gid_map")
	if err := cmp.Or(uidErr, gidErr); err != nil {
		return Mapping{}, err
	}
	return Mapping{Kind: Root, UIDs: Extents{uids}, GIDs: Extents{gids}}, nil
}

func rootRange(file, ownMap string) (Extent, error) {
	r, found := subordinate(file, []string{"0", "root"}, 0)
	if !found {
		r = Extent{Outside: defaultRootStart, Count: defaultRootCount}
	}
	own, err := os.ReadFile(ownMap)
	if err != nil {
		return r, fmt.Errorf("the kernel has no user namespaces: %w", err)
	}
	for line := range strings.Lines(string(own)) {
		var has Extent
		if _, err := fmt.Sscan(line, &has.Inside, &has.Outside, &has.Count); err == nil &&
			has.Inside <= r.Outside && uint64(r.Outside)+uint64(r.Count) <= uint64(has.Inside)+uint64(has.Count) {
			return r, nil
		}
	}
	return r, fmt.Errorf("this is the root of a user namespace that lacks the IDs from %d: give root a range of 65536 that it has, in %s", r.Outside, file)
}

// subordinate returns the owners' first range that is large enough, and holds neither 0 nor own.
func subordinate(file string, owners []string, own uint32) (_ Extent, found bool) {
	content, _ := os.ReadFile(file) // one that cannot be read grants nothing
	for line := range strings.Lines(string(content)) {
		fields := strings.Split(strings.TrimSpace(line), ":")
		if len(fields) != 3 || !slices.Contains(owners, fields[0]) {
			continue
		}
		start, startErr := strconv.ParseUint(fields[1], 10, 32)
		count, countErr := strconv.ParseUint(fields[2], 10, 32)
		holdsOwn := start <= uint64(own) && uint64(own) < start+count
		if startErr == nil && countErr == nil && start > 0 && count >= minRange && start+count < math.MaxUint32 && !holdsOwn {
			return Extent{Outside: uint32(start), Count: uint32(count)}, true
		}
	}
	return Extent{}, false
}
