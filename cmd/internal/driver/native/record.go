//go:build linux

package native

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userns"
)

// format is that of a record, and of the files beside it.
const format = 1

// A record is all that a start trusts. No sandbox can reach it.
type record struct {
	Format  int          `json:"format"`
	Name    string       `json:"name"`
	ID      string       `json:"id"`
	Created time.Time    `json:"created"`
	Spec    sandbox.Spec `json:"spec"`
	// Mapping is the one that its files were written with, whatever the user has now.
	Mapping     userns.Mapping `json:"mapping"`
	Generation  string         `json:"generation"`
	Root        root           `json:"root"`
	Checkpoints []checkpoint   `json:"checkpoints,omitempty"`
	Former      *former        `json:"former,omitempty"`
}

type checkpoint struct {
	Tag     string    `json:"tag"`
	Created time.Time `json:"created"`
	// File is its name among the sandbox's checkpoints.
	File string `json:"file"`
	// Root is what lay under it. A reset can give the sandbox another.
	Root root `json:"root"`
}

// readRecord returns as much of one as it could read, even with an error.
func readRecord(path string) (r record, _ error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	// A value of another type stops no other from being read.
	if err = json.Unmarshal(text, &r); r.Format > format {
		return record{Name: r.Name, ID: r.ID}, sandbox.ErrLaterFormat
	}
	return r, cmp.Or(err, r.check())
}

func (r record) check() error {
	rootUID, hasRoot := r.Mapping.UIDs.Outside(0)
	switch {
	case r.Format != format || r.ID == "":
		return errors.New("it has no format or no identity")
	case !isGenerationName(r.Generation), r.Former != nil && !isGenerationName(r.Former.Generation):
		return errors.New("it names no generation")
	case !hasRoot || rootUID == 0:
		return errors.New("its IDs give root no other account than the machine's root")
	}
	for _, c := range r.Checkpoints {
		if !isFileName(c.File) {
			return fmt.Errorf("the checkpoint %q names no file", c.Tag)
		}
	}
	return r.Spec.CheckWords()
}

func isFileName(name string) bool {
	return filepath.IsLocal(name) && filepath.Base(name) == name && name != "."
}

// write returns once the record has reached the disk.
func (r record) write(path string) error {
	text, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(append(text, '\n'))
	return cmp.Or(err, file.Sync(), file.Close())
}

// public is the record as the Manager knows it.
func (r record) public(state sandbox.State) sandbox.Record {
	return sandbox.Record{Name: r.Name, ID: r.ID, State: state, Created: r.Created, Spec: r.Spec, Facts: facts(r.Spec, r.Mapping, &r.Root)}
}

func (r record) isOnce() bool { return sandbox.Record{Name: r.Name}.IsOnce() }
