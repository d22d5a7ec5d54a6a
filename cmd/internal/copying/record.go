package copying

import (
	"bytes"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/hostpath"
)

const (
	recordFormat = 1
	// strayLifetime is how long an unused record is kept for a daemon that is no named sandbox, whose end nothing reports.
	strayLifetime = 90 * 24 * time.Hour
)

// A digest stands for a file's content, or for a link's target.
type digest [sha256.Size]byte

func linkDigest(target string) digest {
	if runtime.GOOS == "windows" { // where Git checks a link out as a file that holds its target
		return sha256.Sum256([]byte(target))
	}
	return sha256.Sum256([]byte("\x00link\x00" + target))
}

// A Record is where the copies between this machine and one sandbox are noted, so
// that a copy out can tell the user's own work from what it may replace.
type Record struct {
	// Device is the sandbox's identity, or empty to note nothing.
	Device string
	// Named says that it is a named sandbox, whose record lasts until [Record.Delete].
	Named bool
}

// A history is a Record's content. Its paths are this machine's, absolute and without links.
// It is stored by gob, since a path need not be UTF-8.
type history struct {
	Format int
	// In has what was last copied in from each file, and Out what was last written to it.
	In, Out map[string]digest
	// Folders were copied in whole or made by a copy out, so a file in one that has no entry is the user's own.
	Folders map[string]bool
}

func newHistory() *history {
	return &history{recordFormat, map[string]digest{}, map[string]digest{}, map[string]bool{}}
}

// knows reports whether the history can tell whose work the file at path is.
func (h *history) knows(path string) bool {
	_, copiedIn := h.In[path]
	_, written := h.Out[path]
	for folder := path; !copiedIn && !hostpath.IsRoot(folder); {
		folder = hostpath.Dir(folder)
		copiedIn = h.Folders[folder]
	}
	return copiedIn || written
}

func (r Record) path() (string, error) {
	state, err := hostpath.State()
	kind := "other"
	if r.Named {
		kind = "named"
	}
	return filepath.Join(state, "copies", kind, fmt.Sprintf("%x", sha256.Sum256([]byte(r.Device)))), err
}

func (r Record) load() (*history, error) {
	h := newHistory()
	path, err := r.path()
	if err != nil {
		return h, nil // there is no place where one could be
	}
	stored, err := hostfile.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return h, nil
	}
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(stored)).Decode(h)
	}
	if err == nil && h.Format != recordFormat {
		err = fmt.Errorf("its format %d takes a later a13n-sandbox", h.Format)
	}
	if err != nil {
		return nil, fmt.Errorf("the record of earlier copies, %q, cannot be read: %w; remove it to go by the files' times", path, err)
	}
	return h, nil
}

// add merges news into the record, under a lock that holds across processes.
func (r Record) add(news *history) error {
	path, err := r.path()
	if err != nil || r.Device == "" {
		return nil // an account without a home has the files' times to go by
	}
	directory := filepath.Dir(path)
	if err := hostfile.MkdirAll(directory); err != nil {
		return err
	}
	lock, err := hostfile.OpenLock(directory + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	_ = hostfile.Lock(lock) // without locks, a lost entry only refuses a later copy
	if !r.Named {
		removeStray(directory)
	}
	h, err := r.load()
	if err != nil {
		return err
	}
	maps.Copy(h.In, news.In)
	maps.Copy(h.Out, news.Out)
	maps.Copy(h.Folders, news.Folders)
	draft, err := os.Create(filepath.Join(directory, "draft"))
	if err != nil {
		return err
	}
	if err := errors.Join(gob.NewEncoder(draft).Encode(h), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return hostfile.Rename(draft.Name(), path)
}

func removeStray(directory string) {
	records, _ := os.ReadDir(directory) // the next copy tries again
	for _, record := range records {
		if info, err := record.Info(); err == nil && time.Since(info.ModTime()) > strayLifetime {
			_ = os.Remove(filepath.Join(directory, record.Name()))
		}
	}
}

// Fork gives the record to a sandbox that starts with the same files.
func (r Record) Fork(twin Record) error {
	h, err := r.load()
	if err != nil || len(h.In)+len(h.Out)+len(h.Folders) == 0 {
		return err
	}
	return twin.add(h)
}

// Delete removes the record, if there is one.
func (r Record) Delete() {
	if path, err := r.path(); err == nil {
		_ = os.Remove(path) // no other sandbox will have this identity
	}
}
