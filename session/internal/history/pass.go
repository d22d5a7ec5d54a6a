package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// What lies deeper than maxDepth, or has a longer path than maxPathBytes, is not covered. Each level holds descriptors.
	maxDepth     = 256
	maxPathBytes = 4095
	// maxEntries bounds the daemon's memory.
	maxEntries = 2_000_000
	// readers bounds the directories that are read at the same time.
	readers = 8
)

var errTooManyEntries = fmt.Errorf("there are more than %d files and directories", maxEntries)

// A pass brings the trees up to date, and adds what it finds to the pending changes.
// Commands may run meanwhile: a directory is watched before it is read, so a change that this pass misses is reported to the next.
type pass struct {
	*files
	reader reader
	// scanned has the holder of each tree in which every directory is listed.
	scanned map[*directory]bool
	// slots is a semaphore for the goroutines that read directories.
	slots   chan struct{}
	helpers sync.WaitGroup
	fail    context.CancelCauseFunc

	// mu also guards files.pending and files.unwatched.
	mu sync.Mutex
	// linked are the inodes with several names, of which one has changed.
	linked    map[uint64]bool
	newProofs []byte
	// latest is the time of the last change that was found.
	latest    time.Time
	isCrowded bool
}

// refresh makes a pass, and returns when the last change that it found was made. What it finds before a failure is kept.
func (f *files) refresh(ctx context.Context, writers []writer, largest int64) (latest time.Time, _ error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	f.passes++
	p := &pass{
		files: f, reader: reader{ctx, f.contents, largest}, fail: fail,
		slots: make(chan struct{}, min(runtime.GOMAXPROCS(0), readers)), linked: map[uint64]bool{},
	}
	p.scanned = f.gatherSuspects(writers)
	p.run()
	if len(p.linked) > 0 && ctx.Err() == nil {
		// inotify reports a write only under the name that it went through, so read the file's other hard links too.
		f.walk(func(parent *directory, name string, n *node) {
			if p.linked[n.inode] && n.readIn != f.passes {
				parent.distrust(name)
			}
		})
		p.scanned = nil
		p.run()
	}
	if len(p.newProofs) > 0 {
		saveProofs(f.contents.store, p.newProofs, os.O_APPEND)
	}
	if p.isCrowded {
		fail(errTooManyEntries)
	}
	err := context.Cause(ctx)
	f.needsScan = err != nil
	return p.latest, err
}

// gatherSuspects marks all that may have changed since the last pass, and returns the holders of the trees to scan.
func (f *files) gatherSuspects(writers []writer) (scanned map[*directory]bool) {
	notices, doubted, hasOverflowed := f.watcher.take()
	scanned = map[*directory]bool{}
	for _, t := range f.trees {
		scanned[t.holder] = f.needsScan || hasOverflowed
	}
	// Scan each tree that has a doubted directory, or one without a watch, for which no events arrive.
	for _, d := range append(doubted, f.unwatched...) {
		scanned[d.holder()] = true
	}
	for notice := range notices {
		notice.directory.distrust(notice.name)
	}
	f.unwatched = nil
	mark := func(at string, how func(*directory, string)) {
		if t := f.treeOf(at); t != nil {
			parent, name, _ := t.nearest(at)
			how(parent, name)
		}
	}
	// A write through a mapping raises no event, and only the first changes the file's time.
	for at := range f.mapped {
		mark(at, (*directory).distrust)
	}
	f.mapped = map[string]bool{}
	for _, w := range writers {
		if w.isMapping {
			f.mapped[w.path] = true
			mark(w.path, (*directory).distrust)
		} else {
			mark(w.path, (*directory).suspect) // it may have mapped the file, written and unmapped it
		}
	}
	return scanned
}

func (p *pass) run() {
	p.slots <- struct{}{}
	for _, t := range p.trees {
		p.visit(&cursor{tree: t, directory: t.holder, path: t.path, live: t.live.directory, upper: t.upper.directory}, topName, false)
	}
	<-p.slots
	p.helpers.Wait()
}

// A cursor is a directory that a pass is in. Only one goroutine at a time has it.
type cursor struct {
	tree      *tree
	directory *directory
	path      string
	depth     int
	// upper is noDirectory unless the directory is over the image, and in the upper layer.
	live, upper int
}

func (c *cursor) pathOf(name string) string {
	if name == topName || c.path == "/" {
		return path.Join(c.path, name)
	}
	return c.path + "/" + name
}

func (c *cursor) livePlace(name string) place {
	if name == topName {
		return c.tree.live
	}
	return place{c.live, name}
}

func (c *cursor) upperPlace(name string) place {
	if name == topName {
		return c.tree.upper
	}
	return place{c.upper, name}
}

func (c *cursor) upperLacks(name string) bool {
	if c.upper == noDirectory {
		return true
	}
	_, err := c.upperPlace(name).status()
	return errors.Is(err, unix.ENOENT)
}

// visit looks at one name. isListed says that the directory has just been seen to have it.
func (p *pass) visit(c *cursor, name string, isListed bool) {
	at := c.pathOf(name)
	if p.reader.ctx.Err() != nil || name != topName && (p.excluded[at] || p.isTop(at) || len(at) > maxPathBytes) {
		return
	}
	switch err := p.look(c, name, at, isListed); {
	case err == nil:
	case errors.As(err, new(*os.PathError)): // an error in the image or the store
		p.fail(err)
	case errors.Is(err, unix.EACCES): // only a daemon without CAP_DAC_OVERRIDE meets it
	case errors.Is(err, errReplaced) || errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENXIO):
		// A command has just changed the name. The watcher reports that to the next pass.
	default:
		p.fail(&os.PathError{Op: "read", Path: at, Err: err})
	}
}

func (p *pass) look(c *cursor, name, at string, isListed bool) error {
	n := c.directory.children[name]
	isUntouched := n.isPristine() && c.upperLacks(name)
	if isUntouched && isListed {
		return nil
	}
	now := time.Now()
	status, err := c.livePlace(name).status()
	switch {
	case errors.Is(err, unix.ENOENT):
		return p.remove(c.tree, c.directory, name, at)
	case err != nil || isUntouched || name != topName && status.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0:
		return err
	case n == nil && p.nodes.Load() >= maxEntries:
		// The pass continues, since it may yet find that other entries were removed.
		p.mu.Lock()
		defer p.mu.Unlock()
		p.isCrowded = true
		return nil
	case n.isPristine():
		if err := p.resolve(p.reader.ctx, c.tree, c.directory, name, at); err != nil {
			return err
		}
	}
	if status.Mode&unix.S_IFMT == unix.S_IFDIR {
		return p.lookAtDirectory(c, name, at, &status)
	}
	return p.lookAtFile(c, name, at, &status, now)
}

// lookAtFile updates the node of anything but a directory. now must be a time from before status was read.
func (p *pass) lookAtFile(c *cursor, name, at string, status *unix.Statx_t, now time.Time) error {
	var last *entry
	if n := c.directory.children[name]; n != nil {
		if s := stampOf(status); n.stamp == s || p.isProven(s, n.entry) {
			n.stamp, n.inode, n.isLinked = s, status.Ino, status.Nlink > 1
			return nil
		}
		last = n.entry
	}
	e, err := p.reader.read(c.livePlace(name), status, last)
	if err != nil {
		return err
	}
	n, err := p.set(c, name, at, e, status)
	if err != nil {
		return err
	}
	p.noteLinks(n) // the other links of the file that had this name before
	n.stamp, n.inode, n.isLinked, n.readIn = stampOf(status), status.Ino, status.Nlink > 1, p.passes
	p.noteLinks(n)
	if !n.stamp.isSettled(now) || p.mapped[at] {
		n.stamp = stamp{}
		return nil
	}
	proven := proofOf(n.stamp, n.entry)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.newProofs = append(p.newProofs, proven[:]...)
	return nil
}

func (p *pass) isProven(s stamp, e *entry) bool {
	return p.proofs != nil && p.proofs[proofOf(s, e)] && (!e.isKept() || p.contents.has(e.sum))
}

func (p *pass) noteLinks(n *node) {
	if n.isLinked {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.linked[n.inode] = true
	}
}

// set gives a name an entry, and returns its node.
func (p *pass) set(c *cursor, name, at string, e *entry, status *unix.Statx_t) (*node, error) {
	n := c.directory.children[name]
	if n != nil && n.entry.isDirectory() != e.isDirectory() {
		if err := p.remove(c.tree, c.directory, name, at); err != nil {
			return nil, err
		}
		n = nil
	}
	var before *entry
	if n == nil {
		n = p.addNode(c.directory, name, e)
	} else if before = n.entry; equal(before, e) {
		return n, nil
	}
	n.entry = e
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending.add(change{at, before, e})
	if changed := time.Unix(0, stampOf(status).changed); changed.After(p.latest) {
		p.latest = changed
	}
	return n, nil
}

// remove takes a name out of the tree, with all below it.
func (p *pass) remove(t *tree, parent *directory, name, at string) error {
	n := parent.children[name]
	if n == nil || name != topName && (p.excluded[at] || p.isTop(at) || len(at) > maxPathBytes) {
		return nil
	}
	if n.isPristine() {
		if err := cmp.Or(p.reader.ctx.Err(), p.resolve(p.reader.ctx, t, parent, name, at)); err != nil {
			return err
		}
	}
	if d := n.directory; d != nil {
		for child := range d.children {
			if err := p.remove(t, d, child, path.Join(at, child)); err != nil {
				return err
			}
		}
	}
	p.noteLinks(n)
	p.forget(n)
	delete(parent.children, name)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.pending.add(change{at, n.entry, nil})
	return nil
}

func (p *pass) lookAtDirectory(c *cursor, name, at string, status *unix.Statx_t) (err error) {
	inner := &cursor{tree: c.tree, path: at, depth: c.depth + 1, upper: noDirectory}
	if inner.live, err = c.livePlace(name).open(unix.O_RDONLY | unix.O_DIRECTORY); err != nil {
		return err
	}
	if err = p.prepare(c, name, inner, status); err != nil || inner.depth > maxDepth {
		inner.close()
		return err
	}
	d := inner.directory
	wasWatched, isWatched := p.watcher.add(d, inner.live, inner.upper)
	if !isWatched {
		p.mu.Lock()
		p.unwatched = append(p.unwatched, d)
		p.mu.Unlock()
	}
	suspects := d.suspects
	if d.suspects = nil; wasWatched && !p.scanned[c.tree.holder] {
		defer inner.close()
		for name := range suspects {
			p.visit(inner, name, false)
		}
		return nil
	}
	select {
	case p.slots <- struct{}{}:
		p.helpers.Go(func() {
			p.list(inner)
			<-p.slots
		})
	default:
		p.list(inner)
	}
	return nil
}

// prepare notes the entry of the directory that inner has open, and fills in the rest of inner.
func (p *pass) prepare(c *cursor, name string, inner *cursor, status *unix.Statx_t) error {
	e, err := readDirectory(inner.live)
	if err != nil {
		return err
	}
	n, err := p.set(c, name, inner.path, e, status)
	if err != nil {
		return err
	}
	if inner.directory = n.directory; !n.directory.isOverImage || c.upper == noDirectory {
		return nil
	}
	upper, err := c.upperPlace(name).open(unix.O_RDONLY | unix.O_DIRECTORY)
	if err == nil {
		inner.upper = upper
	} else if errors.Is(err, unix.ENOENT) {
		return nil
	}
	return err
}

func (c *cursor) close() {
	closeDirectory(c.live)
	closeDirectory(c.upper)
}

// list looks at every name that the directory has or had, and closes c.
func (p *pass) list(c *cursor) {
	defer c.close()
	names, err := readNames(c.live)
	if err != nil && !errors.Is(err, unix.ENOENT) { // ENOENT: the directory has just been removed
		p.fail(&os.PathError{Op: "list", Path: c.path, Err: err})
		return
	}
	if len(c.directory.children) > 0 {
		isListed := make(map[string]bool, len(names))
		for _, name := range names {
			isListed[name] = true
		}
		for name := range c.directory.children {
			if !isListed[name] {
				p.visit(c, name, false)
			}
		}
	}
	for _, name := range names {
		p.visit(c, name, true)
	}
}
