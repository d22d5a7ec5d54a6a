//go:build linux

package snapshot

import (
	"bufio"
	"encoding/gob"
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const indexName = "index"

// An index remembers which files of a generation are stored, so that a save need not read them again.
// It is only a cache: one that is missing or damaged is empty.
type index map[version]content

// A version names a file's content. No program can set the time of a change, as it can that of a modification.
type version struct {
	Inode   uint64
	Size    int64
	Changed unix.Timespec
}

func versionOf(stat *unix.Stat_t) version { return version{stat.Ino, stat.Size, stat.Ctim} }

// loadIndex leaves out what lies in a checkpoint that the store does not have.
func loadIndex(generation, store string) index {
	known := index{}
	file, err := os.Open(filepath.Join(generation, indexName))
	if err != nil {
		return known
	}
	defer file.Close()
	if gob.NewDecoder(bufio.NewReader(file)).Decode(&known) != nil {
		return index{}
	}
	present := map[string]bool{}
	for v, c := range known {
		if _, asked := present[c.Checkpoint]; !asked {
			_, err := os.Stat(filepath.Join(store, c.Checkpoint))
			present[c.Checkpoint] = err == nil
		}
		if !present[c.Checkpoint] {
			delete(known, v)
		}
	}
	return known
}

// save is called before the generation's files can change again. It drops those that changed within the
// present tick of the file system's clock, since a second change in that tick would look the same.
func (known index) save(generation string) error {
	// Not truncated in place, which would make ext4 write the new one out at once.
	path := filepath.Join(generation, indexName)
	_ = os.Remove(path)
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	var now unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &now); err != nil {
		return errors.Join(err, file.Close())
	}
	for v := range known {
		if v.Changed.Nano() >= now.Ctim.Nano() {
			delete(known, v)
		}
	}
	out := bufio.NewWriter(file)
	return errors.Join(gob.NewEncoder(out).Encode(known), out.Flush(), file.Close())
}
