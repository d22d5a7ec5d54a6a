package confine

import (
	"errors"
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/owntree"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/session/internal/link/linkpb"
)

// A worker's user namespace maps one group. An overlay refuses to change an entry of any other group, or anything in a directory of one.
// So the account's own entries of other groups are copied, with the mapped group, into a layer above the machine's files.

// These bound the search and the copies, which run at every start of a Session.
const (
	maxSearchedEntries = 20_000
	maxRegroupedBytes  = 256 << 20
)

// FindOtherGroups returns the names below top that account owns but that have another group, parents first.
// The daemon calls it, since in the worker's user namespace all other groups look like 65534.
func FindOtherGroups(top string, account *linkpb.Account) (names [][]byte) {
	entries, bytes := maxSearchedEntries, int64(maxRegroupedBytes)
	for queue := []string{"."}; len(queue) > 0 && entries > 0; queue = queue[1:] {
		directory, err := os.OpenFile(path.Join(top, queue[0]), os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
		if err != nil {
			continue
		}
		listed, _ := directory.Readdirnames(entries) // after an error, use the names listed so far
		entries -= len(listed)
		for _, base := range listed {
			var stat unix.Stat_t
			if unix.Fstatat(int(directory.Fd()), base, &stat, unix.AT_SYMLINK_NOFOLLOW|unix.AT_NO_AUTOMOUNT) != nil {
				continue
			}
			name := path.Join(queue[0], base)
			if stat.Mode&unix.S_IFMT == unix.S_IFDIR {
				queue, stat.Size = append(queue, name), 0
			}
			if stat.Uid == account.GetUid() && stat.Gid != account.GetGid() && stat.Size <= bytes {
				names, bytes = append(names, []byte(name)), bytes-stat.Size
			}
		}
		_ = directory.Close()
	}
	return names
}

// regroup copies a name in p to the directory layer, unless it is masked or cannot be read.
func regroup(p place, name, layer string) error {
	target := path.Join(p.target, name)
	if slices.ContainsFunc(p.masks, func(mask *eipv1.Mask) bool { return subpath.Within(mask.GetPath(), target) }) {
		return nil
	}
	original, err := p.open(name)
	if isAbsent(err) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.ELOOP) {
		return nil // changed since the search, or one of the daemon's own files
	} else if err != nil {
		return err
	}
	defer unix.Close(original)
	copied := layer + "/" + name
	if err := os.MkdirAll(path.Dir(copied), 0o700); err != nil {
		return err
	}
	switch fileType(original) {
	case unix.S_IFLNK:
		text, err := readLink(original)
		if err != nil {
			return err
		}
		return os.Symlink(text, copied)
	case unix.S_IFDIR:
		err = os.MkdirAll(copied, 0o700)
	case unix.S_IFREG:
		if err = owntree.CopyFile(pathOf(original), copied); errors.Is(err, unix.EACCES) {
			return nil
		}
	default:
		return nil
	}
	if err != nil {
		return err
	}
	return copyAttributes(original, copied)
}
