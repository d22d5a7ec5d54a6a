// Package historydir names the files in which a daemon keeps its history, and hands them to another daemon.
//
//	journal      "a13n-history", the number of the format in one byte, and then records
//	pack-HEX     the contents of files, one after another
//	proofs       a cache of which files have been read. It is of no use to another daemon.
//
// A record is its length and its CRC-32, in four bytes each, and then its kind and its fields. The journal is only appended
// to or replaced whole, and names a content only once that is in its pack. So any prefix of whole records is a history.
// What has been written to a pack never changes, and only the daemon that made a pack appends to it.
package historydir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"a13n-sandbox/proto/owntree"
)

// The names in a store.
const (
	Journal    = "journal"
	PackPrefix = "pack-"
)

// Share gives the store to, which no daemon uses yet, the history in from, whose daemon may be running.
// It links the packs, so both must be on one file system. If from has no history, it does nothing.
func Share(from, to string) error {
	if _, err := os.Lstat(filepath.Join(from, Journal)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	// Before the journal, for the packs that are freed meanwhile, and after it, for those that are made.
	if err := linkPacks(from, to); err != nil {
		return err
	}
	if err := copyJournal(from, to); err != nil {
		return err
	}
	return linkPacks(from, to)
}

// copyJournal waits for the disk, since the original may be removed next.
func copyJournal(from, to string) error {
	if err := owntree.CopyFile(filepath.Join(from, Journal), filepath.Join(to, Journal)); err != nil {
		return err
	}
	copied, err := os.Open(filepath.Join(to, Journal))
	if err != nil {
		return err
	}
	return errors.Join(copied.Sync(), copied.Close())
}

func linkPacks(from, to string) error {
	entries, err := os.ReadDir(from)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), PackPrefix) {
			continue
		}
		err := os.Link(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name()))
		if err != nil && !errors.Is(err, fs.ErrExist) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return err
}
