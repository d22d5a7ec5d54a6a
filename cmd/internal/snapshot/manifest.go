//go:build linux

package snapshot

import (
	"bufio"
	"crypto/sha256"
	"encoding/binary"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const (
	format = 1
	magic  = "a13nckpt"
)

type manifest struct {
	Format int
	// Entries has each directory before what lies in it.
	Entries []entry
}

type entry struct {
	// Depth is zero for a part, whose Name is relative to the generation.
	Depth          int
	Name           string
	Mode, UID, GID uint32
	Device         uint64
	Modified       unix.Timespec
	Attributes     []attribute
	// Target is a symbolic link's.
	Target string
	// Group is shared by the names of one file, and zero for a file that has one name.
	Group   int
	Content content
}

func (e *entry) kind() uint32 { return e.Mode & unix.S_IFMT }

type attribute struct {
	Name  string
	Value []byte
}

// A content is a regular file's data.
type content struct {
	Sum  [sha256.Size]byte
	Size int64
	// Checkpoint is the one whose file has the Extents.
	Checkpoint string
	Extents    []extent
}

// An extent is a stretch of a file that is no hole. It lies at Stored in a checkpoint's file.
type extent struct{ Offset, Length, Stored int64 }

// appendManifest writes at the file's position, which is offset.
func appendManifest(file *os.File, offset int64, m *manifest) error {
	out := bufio.NewWriter(file)
	err := gob.NewEncoder(out).Encode(m)
	_, _ = out.Write(append(binary.BigEndian.AppendUint64(nil, uint64(offset)), magic...)) // Flush tells
	return errors.Join(err, out.Flush())
}

func readManifest(store, id string) (*manifest, error) {
	file, err := os.Open(filepath.Join(store, id))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var (
		m    manifest
		tail [8 + len(magic)]byte
	)
	end, err := file.Seek(-int64(len(tail)), io.SeekEnd)
	if err == nil {
		_, err = io.ReadFull(file, tail[:])
	}
	if offset := int64(binary.BigEndian.Uint64(tail[:])); err == nil && string(tail[8:]) == magic {
		err = gob.NewDecoder(io.NewSectionReader(file, offset, end-offset)).Decode(&m)
	}
	switch {
	case err != nil || m.Format == 0:
		return nil, fmt.Errorf("the checkpoint's file %q is damaged", file.Name())
	case m.Format != format:
		return nil, fmt.Errorf("the checkpoint has the format %d, which takes a later a13n-sandbox", m.Format)
	default:
		return &m, nil
	}
}

// sources returns the checkpoints whose files have m's contents.
func (m *manifest) sources() map[string]bool {
	needed := map[string]bool{}
	for i := range m.Entries {
		if from := m.Entries[i].Content.Checkpoint; from != "" {
			needed[from] = true
		}
	}
	return needed
}

func share(store string, ids map[string]bool, other string) error {
	for id := range ids {
		if err := os.Link(filepath.Join(store, id), filepath.Join(other, id)); err != nil && !errors.Is(err, os.ErrExist) {
			return err
		}
	}
	return syncPath(other)
}

func syncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}
