package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"a13n-sandbox/cmd/internal/hostfile"
)

// A Folder is where this machine keeps what it knows of one sandbox beside the driver's record. It need not exist.
//
// It lasts through resets and rollbacks, and goes with the sandbox. A fork gets the files at its top, as hard links,
// so those are only ever replaced. What lies in a directory of it stays behind.
type Folder string

// Folder returns that of the sandbox with this ID, which may be a Draft.
func (m *Manager) Folder(id string) Folder {
	return Folder(filepath.Join(m.options.Directory, "folders", SafeName(id)))
}

// Folder returns the sandbox's.
func (s *Sandbox) Folder() Folder { return s.manager.Folder(s.ID) }

// Path returns that of a name in f.
func (f Folder) Path(name string) string { return filepath.Join(string(f), name) }

// Read returns nil for a file that is not there.
func (f Folder) Read(name string) ([]byte, error) {
	content, err := hostfile.ReadFile(f.Path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return content, err
}

// Write replaces a file in one step, and returns once the disk has it.
func (f Folder) Write(name string, content []byte) error { return replaceFile(f.Path(name), content) }

func replaceFile(path string, content []byte) error {
	if err := hostfile.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(content)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	if err := hostfile.Rename(draft.Name(), path); err != nil {
		return err
	}
	return hostfile.SyncDirectory(filepath.Dir(path))
}

func (f Folder) shareWith(twin Folder) error {
	entries, err := os.ReadDir(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err == nil {
		err = hostfile.MkdirAll(string(twin))
	}
	for _, entry := range entries {
		if err == nil && entry.Type().IsRegular() && entry.Name()[0] != '.' {
			err = os.Link(f.Path(entry.Name()), twin.Path(entry.Name()))
		}
	}
	if err != nil {
		return fmt.Errorf("give the fork its original's records: %w", err)
	}
	return nil
}

// forget removes what is kept by a sandbox's ID. What it cannot remove is never read again.
func (m *Manager) forget(id string) {
	_ = os.RemoveAll(string(m.Folder(id)))
	if m.options.Deleted != nil {
		m.options.Deleted(id)
	}
}
