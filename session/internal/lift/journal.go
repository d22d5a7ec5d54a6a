package lift

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// A note's name is notePrefix and then its holder's name. The 1 is the version of the format.
const notePrefix = "user.a13n.1"

// A journal has a note for each holder, which names the directory that it lies in. The notes are
// extended attributes of the root, so a checkpoint that has a holder has its note too.
type journal struct{ isKept bool }

func (j journal) add(h holder) error {
	if !j.isKept {
		return nil
	}
	return unix.Setxattr("/", notePrefix+h.name, []byte(path.Dir(h.path())), 0)
}

func (j journal) remove(holderName string) {
	if j.isKept {
		_ = unix.Removexattr("/", notePrefix+holderName) // on failure the next recover removes it
	}
}

// recover dissolves each holder that has a note.
func (j journal) recover() error {
	if !j.isKept {
		return nil
	}
	notes, failures := attributesOf("/")
	for note, parent := range notes {
		if !strings.HasPrefix(note, notePrefix+holderPrefix) || strings.Contains(note, "/") {
			continue
		}
		name := strings.TrimPrefix(note, notePrefix)
		err := dissolveAt(string(parent), name)
		if !errors.Is(err, unix.ENOSPC) && !errors.Is(err, unix.EDQUOT) {
			j.remove(name)
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%q: %w", path.Join(string(parent), name), err))
		}
	}
	return failures
}

// dissolveAt dissolves a holder that a note names. It stays on the root's own mount, since root in a Session can forge a note.
func dissolveAt(unsafeParent, name string) error {
	root, err := openDirectory(unix.AT_FDCWD, "/")
	if err != nil {
		return err
	}
	defer root.close()
	parent, err := openDirectory(root.fd, path.Join(".", path.Clean("/"+unsafeParent)))
	if err != nil {
		return unlessAbsent(err)
	}
	defer parent.close()
	return holder{entry{parent.fd, name}}.dissolve()
}
