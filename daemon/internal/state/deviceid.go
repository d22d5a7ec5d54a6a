// Package state owns the daemon's two directories: the state directory, which
// outlives it, and the runtime directory, which it holds while it runs.
package state

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/usertext"
)

const (
	deviceIDFile   = "device-id"
	deviceIDPrefix = "device-"
	deviceIDBytes  = 16
)

// DeviceID returns the ID kept in stateDirectory, and makes both on first use.
// A damaged ID is never replaced: Hosts know the Device by it.
func DeviceID(stateDirectory string) (string, error) {
	path := filepath.Join(stateDirectory, deviceIDFile)
	id, err := readDeviceID(path)
	if errors.Is(err, fs.ErrNotExist) {
		if err = createDeviceID(path); err == nil {
			id, err = readDeviceID(path)
		}
	}
	if _, ok := errors.AsType[unix.Errno](err); ok {
		return "", unusable("state", stateDirectory, "A13N_ENVD_STATE_DIR", err)
	}
	return id, err
}

func readDeviceID(path string) (string, error) {
	// O_NONBLOCK: a FIFO in the file's place would hang start-up.
	file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	content, err := io.ReadAll(io.LimitReader(file, 256))
	if err != nil {
		return "", err
	}
	id := strings.TrimSpace(string(usertext.Decode(content)))
	if !isRandomName(id, deviceIDPrefix) {
		return "", fmt.Errorf("%s must hold %q and %d lower-case hex digits: restore it, or delete it to become a new Device",
			path, deviceIDPrefix, 2*deviceIDBytes)
	}
	return id, nil
}

// createDeviceID writes a new ID to path, unless another daemon does so first.
func createDeviceID(path string) error {
	directory, err := lock(filepath.Dir(path), unix.LOCK_EX)
	if err != nil {
		return err
	}
	defer directory.Close()
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return Replace(path, deviceIDPrefix+randomHex())
}

func randomHex() string {
	random := make([]byte, deviceIDBytes)
	rand.Read(random)
	return hex.EncodeToString(random)
}

// isRandomName reports whether name is prefix and a result of randomHex.
func isRandomName(name, prefix string) bool {
	digits, ok := strings.CutPrefix(name, prefix)
	return ok && len(digits) == 2*deviceIDBytes && strings.Trim(digits, "0123456789abcdef") == ""
}

// unusable words a failure to use one of the two directories, with its remedies.
func unusable(role, directory, variable string, cause error) error {
	remedy := "set " + variable + " to a directory that this user can write"
	switch {
	case errors.Is(cause, unix.ENOSPC), errors.Is(cause, unix.EDQUOT):
		remedy = "make room there, or set " + variable + " to a directory that has some"
	case os.Geteuid() != 0 && errors.Is(cause, fs.ErrPermission):
		remedy = "start as root (in Docker, without `docker run --user`), or " + remedy
	}
	return fmt.Errorf("cannot use the %s directory %s as uid %d: %w; %s", role, directory, os.Geteuid(), cause, remedy)
}
