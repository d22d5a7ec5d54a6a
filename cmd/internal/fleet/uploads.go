package fleet

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"a13n-sandbox/cmd/internal/claim"
	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/quantity"
)

const (
	// MaxUploadBytes bounds the archive of one COPY, and maxUnpackedBytes what is in it.
	MaxUploadBytes   = 2 << 30
	maxUnpackedBytes = 16 << 30
	// maxUploadsBytes are kept of all. Those that were used longest ago go.
	maxUploadsBytes = 8 << 30

	draftPrefix = ".draft-"
)

// Uploads is the directory that has the files of builds. A hash is the client's own word, so each owner has its own.
type Uploads string

func (u Uploads) path(owner, hash string) string {
	return filepath.Join(string(u), fmt.Sprintf("%x", sha256.Sum256([]byte(owner+"\x00"+hash))))
}

// Has also counts as a use.
func (u Uploads) Has(owner, hash string) bool {
	return os.Chtimes(u.path(owner, hash), time.Time{}, time.Now()) == nil
}

// Open returns a tar stream, which may be compressed.
func (u Uploads) Open(owner, hash string) (io.ReadCloser, error) { return os.Open(u.path(owner, hash)) }

// Put keeps all of content or nothing.
func (u Uploads) Put(owner, hash string, content io.Reader) error {
	if err := hostfile.MkdirAll(string(u)); err != nil {
		return err
	}
	claim.Sweep(string(u), draftPrefix)
	draft, err := claim.File(string(u), draftPrefix)
	if err != nil {
		return err
	}
	defer draft.Close()
	defer os.Remove(draft.Name())
	size, err := io.Copy(draft, io.LimitReader(content, MaxUploadBytes+1))
	if size > MaxUploadBytes {
		return Refusal("the files of one COPY are at most %s", quantity.FormatSize(MaxUploadBytes))
	} else if err := errors.Join(err, draft.Sync()); err != nil {
		return err
	}
	u.makeRoom()
	return hostfile.Rename(draft.Name(), u.path(owner, hash))
}

func (u Uploads) makeRoom() {
	directory, err := os.Open(string(u))
	if err != nil {
		return
	}
	defer directory.Close()
	files, _ := directory.Readdir(0) // the next upload tries again
	slices.SortFunc(files, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	var total int64
	for _, file := range files {
		if total += file.Size(); total > maxUploadsBytes {
			_ = os.Remove(filepath.Join(string(u), file.Name()))
		}
	}
}
