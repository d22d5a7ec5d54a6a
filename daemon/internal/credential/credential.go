// Package credential reads and makes the files that hold a bearer token. None of its errors quotes one.
package credential

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/stagefile"
	"a13n-sandbox/proto/usertext"
)

const (
	maxBytes = 8192
	// maxFileBytes has room for that in UTF-16, and for blank lines.
	maxFileBytes = 4 * maxBytes
	maxLinks     = 8
)

// Read returns the token in a regular file, without the space and blank lines around it.
func Read(path string) (string, error) {
	file, err := open(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the credential file: %w", err)
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", fmt.Errorf("the credential file %s is not a regular file", path)
	}
	content, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return "", fmt.Errorf("cannot read the credential file: %w", err)
	}
	token, err := parse(content)
	if err != nil {
		return "", fmt.Errorf("the credential file %s %w", path, err)
	}
	return token, nil
}

// open follows links, as Kubernetes mounts a Secret through them.
func open(path string) (*os.File, error) {
	for links := 0; ; links++ {
		// O_NONBLOCK: a FIFO with no writer would park this thread.
		file, err := os.OpenFile(path, os.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
		if !errors.Is(err, unix.ELOOP) || links == maxLinks {
			return file, err
		}
		if path, err = follow(path); err != nil {
			return nil, err
		}
	}
}

// follow returns the target of a link that root or the daemon's account owns.
// Anyone else's link could name a secret that only the daemon can read, and have it sent to the Host.
func follow(path string) (string, error) {
	// One descriptor gives both owner and target, so the link cannot be swapped in between.
	link, err := os.OpenFile(path, unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return "", err
	}
	defer func() { _ = link.Close() }()
	var status unix.Stat_t
	target := make([]byte, unix.PathMax)
	size, err := unix.Readlinkat(int(link.Fd()), "", target)
	switch err := cmp.Or(err, unix.Fstat(int(link.Fd()), &status)); {
	case err != nil:
		return "", &fs.PathError{Op: "follow", Path: path, Err: err}
	case status.Uid != 0 && int(status.Uid) != os.Geteuid():
		return "", fmt.Errorf("%s is a symbolic link that belongs to uid %d: name the file itself", path, status.Uid)
	case target[0] == '/':
		return string(target[:size]), nil
	default:
		directory, _ := filepath.Split(path) // uncleaned, so that the kernel resolves ".."
		return directory + string(target[:size]), nil
	}
}

func parse(content []byte) (string, error) {
	token := strings.TrimSpace(string(usertext.Decode(content)))
	switch {
	case token == "":
		return "", errors.New("is empty")
	case len(content) > maxFileBytes || len(token) > maxBytes:
		return "", fmt.Errorf("has more than %d bytes", maxBytes)
	case !utf8.ValidString(token) || strings.ContainsRune(token, 0):
		return "", errors.New("is not UTF-8 text, nor UTF-16 with a byte order mark")
	case strings.ContainsFunc(token, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }):
		return "", errors.New("must hold one line, with no spaces or control characters")
	default:
		return token, nil
	}
}

// CreateIfAbsent puts a random token at path, for this user alone to read, unless something is there.
// The file appears complete or not at all, and if two daemons race, the first one's stays.
func CreateIfAbsent(path string) error {
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		return nil // Read says what is wrong with it, if anything
	}
	if err := create(path); err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("cannot create the credential file %s: %w", path, err)
	}
	return nil
}

func create(path string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	dir, err := unix.Open(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	new(stagefile.Sweeper).Sweep(dir)
	name, release := stagefile.Reserve(dir)
	defer release()
	draft, err := os.OpenFile(filepath.Join(filepath.Dir(path), name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(draft.Name()) }()

	var random [32]byte
	_, _ = rand.Read(random[:]) // never fails
	_, err = draft.WriteString(hex.EncodeToString(random[:]))
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return err
	}
	// Rename rather than link: a kill just after a link would leave the file with two names, and the daemon would then refuse to start.
	err = unix.Renameat2(dir, name, dir, filepath.Base(path), unix.RENAME_NOREPLACE)
	if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.ENOSYS) { // as on NFS
		return os.Link(draft.Name(), path)
	}
	return err
}
