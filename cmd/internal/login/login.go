// Package login keeps the tokens that a user gives once for all sandboxes.
// They lie in the data directory, which no sandbox reaches even through a mount of the home.
package login

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/hostpath"
)

const format = 1

// A record is the file of one token.
type record struct {
	Format int    `json:"format"`
	Token  string `json:"token"`
}

// Directory returns where the tokens are. It need not exist.
func Directory() (string, error) {
	data, err := hostpath.Data()
	return filepath.Join(data, "logins"), err
}

func pathOf(variable string) (string, error) {
	if !filepath.IsLocal(variable) {
		return "", fmt.Errorf("%q is no variable's name", variable)
	}
	directory, err := Directory()
	return filepath.Join(directory, variable+".json"), err
}

// Read returns the token that stands in for a variable, or "" for none.
func Read(variable string) (string, error) {
	path, err := pathOf(variable)
	if err != nil {
		return "", nil //nolint:nilerr // nothing can have been saved
	}
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	var r record
	// The decoder's error could quote the token.
	switch err := json.Unmarshal(text, &r); {
	case r.Format > format:
		return "", fmt.Errorf("the login in %s takes a later a13n-sandbox", path)
	case err != nil || r.Format != format || r.Token == "":
		return "", fmt.Errorf("the login in %s is damaged: log in again", path)
	}
	return r.Token, nil
}

// Save replaces the token in one step, and returns the path of its file.
func Save(variable, token string) (string, error) {
	path, err := pathOf(variable)
	if err != nil {
		return "", err
	}
	if err := hostfile.MkdirAll(filepath.Dir(path)); err != nil {
		return "", err
	}
	draft, err := os.OpenFile(draftOf(path), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	defer os.Remove(draft.Name())
	if err := cmp.Or(json.NewEncoder(draft).Encode(record{format, token}), draft.Sync(), draft.Close()); err != nil {
		return "", err
	}
	return path, os.Rename(draft.Name(), path)
}

// draftOf is a fixed name, so that Remove finds what a killed Save has left.
func draftOf(path string) string { return path + ".draft" }

// Remove reports whether there was a token.
func Remove(variable string) (bool, error) {
	path, err := pathOf(variable)
	if err != nil {
		return false, err
	}
	_ = os.Remove(draftOf(path)) // there is seldom one
	if err = os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
