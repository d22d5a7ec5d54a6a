package kubernetes

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/sandbox"
)

// This machine keeps two things, and a sandbox needs neither:
//
//	kubernetes/used/HASH   an empty file for each namespace in which the user has made a sandbox
//	kubernetes/maker       the random word that marks the user's unfinished changes
const (
	usedName  = "used"
	makerName = "maker"
)

func ownFolder() (sandbox.Folder, error) {
	state, err := hostpath.State()
	return sandbox.Folder(filepath.Join(state, Name)), err
}

// usedPath fails if the kubeconfig cannot be read.
func (d *Driver) usedPath(own sandbox.Folder) (string, error) {
	target, err := d.target()
	return filepath.Join(own.Path(usedName), fmt.Sprintf("%.12x", sha256.Sum256([]byte(target.Server()+" "+target.Namespace)))), err
}

// inUse reports whether the user has named the driver, a context or a namespace, or has made a sandbox where the kubeconfig now points.
// So to switch kubectl to another cluster does not send our requests there. If it returns true and no error, api is valid.
func (d *Driver) inUse() (bool, error) {
	if !d.isChosen.Load() {
		own, err := ownFolder()
		if used, _ := os.ReadDir(own.Path(usedName)); err != nil || len(used) == 0 {
			return false, nil //nolint:nilerr // a user with no home has made none
		}
		path, err := d.usedPath(own)
		if err != nil {
			return false, &sandbox.UnavailableError{Cause: err, Remedy: "mend the kubeconfig, or remove " + own.Path(usedName) + " if you have no sandbox in a cluster"}
		} else if _, err := os.Stat(path); err != nil {
			return false, nil //nolint:nilerr // the user has made none there
		}
		d.isChosen.Store(true)
	}
	return true, d.open()
}

// remember lets later commands find a sandbox without --driver.
func (d *Driver) remember() error {
	own, err := ownFolder()
	if err != nil {
		return err
	}
	path, _ := d.usedPath(own) // the cluster is open
	if err := hostfile.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(path, nil, 0o600), os.Chtimes(path, time.Time{}, time.Now()))
}

// forgetIfIdle is for a namespace that has no sandbox. It waits out one that is being made.
func (d *Driver) forgetIfIdle() {
	if own, err := ownFolder(); err == nil {
		path, _ := d.usedPath(own) // the cluster is open
		if info, err := os.Stat(path); err == nil && time.Since(info.ModTime()) > maxChangeTime {
			_ = os.Remove(path) // the next list tries again
		}
	}
}

// ownMaker makes one on first use. Of two processes that do so at once, the first link wins.
func ownMaker() (string, error) {
	own, err := ownFolder()
	if err != nil {
		return "", err
	}
	if word, err := own.Read(makerName); word != nil || err != nil {
		return string(word), err
	}
	word := sandbox.RandomWord()
	if err := own.Write(word, []byte(word)); err != nil {
		return "", err
	}
	defer os.Remove(own.Path(word))
	if err := os.Link(own.Path(word), own.Path(makerName)); !errors.Is(err, fs.ErrExist) {
		return word, err
	}
	first, err := own.Read(makerName)
	return string(first), err
}
