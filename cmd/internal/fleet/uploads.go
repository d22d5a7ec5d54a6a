package fleet

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/claim"
	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/quota"
)

const (
	// MaxUploadBytes bounds the archive of one COPY, and maxUnpackedBytes what is in it.
	MaxUploadBytes   = 2 << 30
	maxUnpackedBytes = 16 << 30
	// maxUploadsBytes are kept of all, and of one owner its share or one COPY's. Those that were used longest ago go.
	maxUploadsBytes = 8 << 30

	draftPrefix = ".draft-"
)

// Uploads are the files of builds. A hash is the client's own word, so each owner has its own.
type Uploads struct {
	Directory string
	Share     quota.Share
}

// prefixOf starts the name of each of the owner's files.
func prefixOf(owner string) string { return fmt.Sprintf("%.8x-", sha256.Sum256([]byte(owner))) }

func (u Uploads) path(owner, hash string) string {
	return filepath.Join(u.Directory, fmt.Sprintf("%s%x", prefixOf(owner), sha256.Sum256([]byte(hash))))
}

// Has also counts as a use.
func (u Uploads) Has(owner, hash string) bool {
	return os.Chtimes(u.path(owner, hash), time.Time{}, time.Now()) == nil
}

// Open returns a tar stream, which may be compressed.
func (u Uploads) Open(owner, hash string) (io.ReadCloser, error) { return os.Open(u.path(owner, hash)) }

// Put keeps all of content or nothing.
func (u Uploads) Put(owner, hash string, content io.Reader) error {
	if err := hostfile.MkdirAll(u.Directory); err != nil {
		return err
	}
	claim.Sweep(u.Directory, draftPrefix)
	draft, err := claim.File(u.Directory, draftPrefix)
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
	defer u.makeRoom(owner)
	return hostfile.Rename(draft.Name(), u.path(owner, hash))
}

func (u Uploads) makeRoom(owner string) {
	directory, err := os.Open(u.Directory)
	if err != nil {
		return
	}
	defer directory.Close()
	files, _ := directory.Readdir(0) // the next upload tries again
	slices.SortFunc(files, func(a, b os.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	keep := func(prefix string, most int64) {
		files = slices.DeleteFunc(files, func(file os.FileInfo) bool {
			if strings.HasPrefix(file.Name(), draftPrefix) || !strings.HasPrefix(file.Name(), prefix) {
				return false
			}
			most -= file.Size()
			return most < 0 && os.Remove(filepath.Join(u.Directory, file.Name())) == nil
		})
	}
	keep(prefixOf(owner), max(MaxUploadBytes, int64(u.Share.Of(maxUploadsBytes>>20))<<20))
	keep("", maxUploadsBytes)
}
