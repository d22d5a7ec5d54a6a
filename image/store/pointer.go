package store

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// A pointer says which image a reference last meant. One that is lost costs a look at the source, and nothing else.
type pointer struct {
	Format    int    `json:"format"`
	Reference string `json:"reference"`
	// Stamp is that of the source at the time.
	Stamp string `json:"stamp,omitempty"`
	ID    string `json:"id"`
}

func (s *Store) pointerPath(reference string) string {
	return filepath.Join(s.directory, referencesName, fmt.Sprintf("%x", sha256.Sum256([]byte(reference))))
}

func readPointer(path string) (p pointer, _ error) {
	content, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(content, &p)
	}
	if err == nil && p.Format != format {
		err = fmt.Errorf("%s has format %d", path, p.Format)
	}
	return p, err
}

// point stores p for an image that was made without an error.
func (s *Store) point(image *Image, err error, p pointer) (*Image, error) {
	if err != nil {
		return nil, err
	}
	p.Format, p.ID = format, image.ID
	path := s.pointerPath(p.Reference)
	if known, err := readPointer(path); err == nil && known == p {
		return image, nil
	}
	file, err := os.CreateTemp(filepath.Dir(path), ".new-")
	if err == nil {
		if err = errors.Join(json.NewEncoder(file).Encode(p), file.Close()); err == nil {
			err = os.Rename(file.Name(), path)
		}
		_ = os.Remove(file.Name())
	}
	if err != nil {
		image.Release()
		return nil, err
	}
	return image, nil
}
