package history

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/historydir"
)

const (
	// chunkBytes are read at a time. A content that is longer has a pack to itself.
	chunkBytes = 1 << 20
	// fullPackBytes is the size at which a shared pack is no longer appended to. Freeing a part of one means copying the rest.
	fullPackBytes = 64 << 20
)

var (
	chunks   = sync.Pool{New: func() any { return new([chunkBytes]byte) }}
	emptySum = sync.OnceValue(func() digest { return sha256.Sum256(nil) })

	errLostContent = errors.New("history's copy of the content is missing or damaged")
)

// A packID is random, so that no two daemons that share packs by hard links append to the same one.
type packID uint64

func (id packID) name() string { return fmt.Sprintf("%s%016x", historydir.PackPrefix, uint64(id)) }

type storedContent struct {
	sum          digest
	pack         packID
	offset, size int64
}

// contents are the bytes of files. The methods that add or copy one may be called at the same time.
type contents struct {
	store *os.Root

	mu    sync.Mutex
	index map[digest]storedContent
	// fresh are the contents that the journal does not name yet.
	fresh []storedContent
	// shared is the pack that small contents are appended to, or nil.
	shared    *os.File
	sharedID  packID
	sharedEnd int64
}

// packSizes lists the store.
func (c *contents) packSizes() (map[packID]int64, error) {
	entries, err := fs.ReadDir(c.store.FS(), ".")
	sizes := map[packID]int64{}
	for _, entry := range entries {
		digits, isPack := strings.CutPrefix(entry.Name(), historydir.PackPrefix)
		if id, err := strconv.ParseUint(digits, 16, 64); isPack && err == nil {
			if info, err := c.store.Lstat(entry.Name()); err == nil && info.Mode().IsRegular() {
				sizes[packID(id)] = info.Size()
			}
		}
	}
	return sizes, err
}

// load builds the index from stored, omitting each content whose pack is missing or too short.
// It removes the packs that hold no indexed content.
func (c *contents) load(stored []storedContent) error {
	sizes, err := c.packSizes()
	if err != nil {
		return err
	}
	index, isUsed := make(map[digest]storedContent, len(stored)), map[packID]bool{}
	for _, content := range stored {
		if content.offset >= 0 && content.size > 0 && content.size <= sizes[content.pack]-content.offset {
			index[content.sum], isUsed[content.pack] = content, true
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.index, c.fresh = index, nil
	for id := range sizes {
		if !isUsed[id] {
			_ = c.store.Remove(id.name()) // on failure the next load tries again
		}
	}
	return nil
}

func (c *contents) has(sum digest) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, found := c.index[sum]
	return found || sum == emptySum()
}

func (c *contents) enter(content storedContent) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.index[content.sum], c.fresh = content, append(c.fresh, content)
}

func (c *contents) newPack() (*os.File, packID, error) {
	id := packID(rand.Uint64())
	file, err := c.store.OpenFile(id.name(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return file, id, err
}

// addSmall stores data in the shared pack, unless it is stored already.
func (c *contents) addSmall(data []byte) (digest, error) {
	sum := sha256.Sum256(data)
	if c.has(sum) {
		return sum, nil
	}
	content, err := c.appendShared(sum, data)
	if err == nil {
		c.enter(content)
	}
	return sum, err
}

func (c *contents) appendShared(sum digest, data []byte) (content storedContent, err error) {
	c.mu.Lock()
	if c.shared == nil {
		if c.shared, c.sharedID, err = c.newPack(); err != nil {
			c.mu.Unlock()
			return content, err
		}
	}
	pack, content := c.shared, storedContent{sum, c.sharedID, c.sharedEnd, int64(len(data))}
	c.sharedEnd += content.size
	c.mu.Unlock()
	_, err = pack.WriteAt(data, content.offset)
	return content, err
}

// addLarge stores the bytes of source in a pack of their own, unless they are stored already.
func (c *contents) addLarge(ctx context.Context, source io.Reader) (sum digest, size int64, err error) {
	pack, id, err := c.newPack()
	if err != nil {
		return sum, 0, err
	}
	sparse := &sparseWriter{file: pack}
	sum, size, err = hashCopy(ctx, sparse, source)
	if err = cmp.Or(err, sparse.finish(), pack.Close()); err != nil || c.has(sum) {
		return sum, size, errors.Join(err, c.store.Remove(id.name()))
	}
	c.enter(storedContent{sum, id, 0, size})
	return sum, size, nil
}

// hasRoomFor keeps one file from taking more than half of what is left of the disk.
func (c *contents) hasRoomFor(size int64) bool {
	directory, err := c.store.Open(".")
	if err != nil {
		return true // the attempt to store it will report the error
	}
	defer directory.Close()
	var disk unix.Statfs_t
	return unix.Fstatfs(int(directory.Fd()), &disk) != nil || uint64(size) <= disk.Bavail*uint64(disk.Bsize)/2
}

// copyTo fails with errLostContent if the bytes are not those of sum. It may have written them by then.
func (c *contents) copyTo(ctx context.Context, w io.Writer, sum digest) error {
	if sum == emptySum() {
		return nil
	}
	pack, content, err := c.open(sum)
	if err != nil {
		return err
	}
	defer pack.Close()
	found, _, err := hashCopy(ctx, w, io.NewSectionReader(pack, content.offset, content.size))
	if err == nil && found != sum {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.index, sum) // so that it is stored again when a file next has it
		return errLostContent
	}
	return err
}

// open returns the pack that has sum. It holds mu, so that load cannot remove the pack between the lookup and the open.
func (c *contents) open(sum digest) (*os.File, storedContent, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	content, found := c.index[sum]
	if !found {
		return nil, content, errLostContent
	}
	pack, err := openRegular(c.store, content.pack.name(), os.O_RDONLY)
	if errors.Is(err, fs.ErrNotExist) {
		delete(c.index, sum)
		err = errLostContent
	}
	return pack, content, err
}

// closeShared must not be called while a content is being added.
func (c *contents) closeShared() {
	if c.shared != nil {
		_ = c.shared.Close()
	}
	c.shared, c.sharedEnd = nil, 0
}

// markJournaled clears fresh. Call it once the journal names those contents.
func (c *contents) markJournaled() {
	if c.fresh = nil; c.sharedEnd >= fullPackBytes {
		c.closeShared()
	}
}

func hashCopy(ctx context.Context, w io.Writer, r io.Reader) (sum digest, size int64, err error) {
	chunk := chunks.Get().(*[chunkBytes]byte)
	defer chunks.Put(chunk)
	hash := sha256.New()
	for isLast := false; !isLast; {
		n, err := io.ReadFull(r, chunk[:])
		if isLast = errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); err != nil && !isLast {
			return sum, size, err
		}
		hash.Write(chunk[:n])
		if _, err := w.Write(chunk[:n]); err != nil || ctx.Err() != nil {
			return sum, size, cmp.Or(ctx.Err(), err)
		}
		size += int64(n)
	}
	return digest(hash.Sum(nil)), size, nil
}

// A sparseWriter leaves a hole for each whole chunk of zeros.
type sparseWriter struct {
	file       *os.File
	end        int64
	endsInHole bool
}

func (w *sparseWriter) Write(chunk []byte) (n int, err error) {
	if len(chunk) == 0 {
		return 0, nil
	}
	if w.endsInHole = len(chunk) == chunkBytes && chunk[0] == 0 && bytes.Equal(chunk[1:], chunk[:len(chunk)-1]); w.endsInHole {
		n = len(chunk)
	} else {
		n, err = w.file.WriteAt(chunk, w.end)
	}
	w.end += int64(n)
	return n, err
}

func (w *sparseWriter) finish() error {
	if !w.endsInHole {
		return nil
	}
	return w.file.Truncate(w.end)
}

// openRegular opens a file of the store, and refuses any but a regular file: a command that can reach the store may have put a FIFO there.
func openRegular(store *os.Root, name string, flags int) (*os.File, error) {
	file, err := store.OpenFile(name, flags|unix.O_NONBLOCK, 0o600)
	if err != nil {
		return nil, err
	}
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return nil, errors.Join(cmp.Or(err, fmt.Errorf("%s is no regular file", name)), file.Close())
	}
	return file, nil
}
