package apple

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/sandbox"
)

// The program can rename nothing, so a sandbox's folder says which machine is the sandbox. Replacing its record commits a change.
//
//	name         the sandbox's, for its lock
//	record.json  a record
//	WORD/        a machine's directory, which is made before its container and removed after it
//	WORD.tar     a checkpoint
//	revived      says that the former machine may be running
//
// Whatever the record does not name is a leftover.
const (
	nameFile    = "name"
	recordFile  = "record.json"
	revivedFile = "revived"

	format = 1
)

type record struct {
	Format  int       `json:"format"`
	ID      string    `json:"id"`
	Created time.Time `json:"created"`
	Machine machine   `json:"machine"`
	// Former is the zero machine if FormerKind is [sandbox.NoFormer].
	Former      machine        `json:"former,omitzero"`
	FormerKind  sandbox.Former `json:"former_kind,omitempty"`
	Checkpoints []checkpoint   `json:"checkpoints,omitempty"`
}

// A root is what a sandbox has of its image or preset. It is settled before any command has run.
type root struct {
	// Image is the program's name for the one that a reset starts from.
	Image string `json:"image"`
	guest.Commands
}

type machine struct {
	Word word         `json:"word"`
	Spec sandbox.Spec `json:"spec"`
	Root root         `json:"root"`
	// Hidden are paths in the home mount.
	Hidden []string `json:"hidden,omitempty"`
}

type checkpoint struct {
	sandbox.Checkpoint
	Word word `json:"word"`
	Root root `json:"root"`
}

func (c checkpoint) file() string { return string(c.Word) + ".tar" }

func parseRecord(text []byte) (record, error) {
	var r record
	switch err := json.Unmarshal(text, &r); {
	case r.Format > format:
		return record{}, fmt.Errorf("has the format %d, which %w", r.Format, sandbox.ErrLaterFormat)
	case err == nil && r.Format == format && r.ID != "" && r.isSound():
		return r, nil
	default:
		return record{}, errors.New("is damaged, so the sandbox can only be deleted")
	}
}

func (r record) isSound() bool {
	isSound := func(m machine) bool { return m.Word.isValid() && m.Spec.CheckWords() == nil }
	return isSound(r.Machine) && (r.FormerKind == sandbox.NoFormer && r.Former.Word == "" || isSound(r.Former)) &&
		!slices.ContainsFunc(r.Checkpoints, func(c checkpoint) bool { return !c.Word.isValid() })
}

// entries are those of the folder that are no leftovers.
func (r record) entries() []string {
	names := []string{nameFile, recordFile, string(r.Machine.Word), string(r.Former.Word)}
	for _, c := range r.Checkpoints {
		names = append(names, c.file())
	}
	return names
}

// A folder is that of the sandbox with a name. It need not exist.
type folder struct {
	sandbox.Folder
	name string
}

// read fails with [sandbox.ErrNotFound].
func (f folder) read() (record, error) {
	text, err := f.Read(recordFile)
	if err != nil {
		return record{}, err
	} else if text == nil {
		return record{}, sandbox.ErrNotFound
	}
	r, err := parseRecord(text)
	if err != nil {
		return r, fmt.Errorf("%s, the record of the sandbox %q, %w", f.Path(recordFile), f.name, err)
	}
	return r, nil
}

func (f folder) write(r record) error {
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return f.Write(recordFile, append(text, '\n'))
}

// leftovers returns none for a record that cannot be read. For one that is missing, nameFile comes last.
func (f folder) leftovers() (names []string, r record, _ error) {
	r, err := f.read()
	isAbsent := errors.Is(err, sandbox.ErrNotFound)
	if err != nil && !isAbsent {
		return nil, r, nil
	}
	entries, err := os.ReadDir(string(f.Folder))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, r, nil
	}
	for _, entry := range entries {
		if !slices.Contains(r.entries(), entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	if isAbsent {
		names = append(names, nameFile)
	}
	return names, r, err
}

// tidy removes all that a change has made and not committed, or has replaced. The caller holds the sandbox's lock.
func (f folder) tidy(ctx context.Context, p program) error {
	names, r, err := f.leftovers()
	for _, name := range names {
		if w := word(name); w.isValid() {
			err = cmp.Or(err, f.removeMachine(ctx, p, w))
			continue
		}
		if err == nil && name == revivedFile && r.FormerKind != sandbox.NoFormer {
			err = p.stop(ctx, r.Former.Word.container(f.name))
		}
		if err == nil {
			err = os.RemoveAll(f.Path(name))
		}
	}
	if err == nil && slices.Contains(names, nameFile) {
		err = os.Remove(string(f.Folder))
	}
	return err
}

func (f folder) removeMachine(ctx context.Context, p program, w word) error {
	if err := p.remove(ctx, w.container(f.name)); err != nil {
		return err
	}
	sandbox.Step(ctx, "container removed")
	if err := p.removeImage(ctx, w.image()); err != nil {
		return err
	}
	return os.RemoveAll(f.Path(string(w)))
}
