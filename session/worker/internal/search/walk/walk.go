// Package walk visits a tree in the byte order of its paths, and reads a directory only when the walk reaches it.
package walk

import (
	"context"
	"errors"
	"iter"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/ignore"
	"a13n-sandbox/session/internal/shortage"
)

// An Entry is something below the root.
type Entry struct {
	// Path begins with the root as it was given, and ends with Relative.
	Path, Relative string
	// Type is the S_IFMT part of the entry's own mode.
	Type uint32
}

// A Walk is one pass over a tree. It follows Root if that is a link, and no
// link below it, and it skips what it cannot read.
type Walk struct {
	// Root is a clean, absolute path.
	Root string
	// Hidden includes the names that begin with a dot.
	Hidden bool
	// GitIgnore leaves out .git and what .gitignore files exclude.
	GitIgnore bool
	// Enter says whether to go into the directory with this relative path. Nil enters none.
	Enter func(relative string) bool

	// Omitted counts the names that are not UTF-8 in the directories read so far.
	Omitted uint64
	// Err says why Entries ended early, unless its caller stopped it.
	Err error

	// Root and the path it resolves to, each with a final slash. Ignore rules see the latter.
	prefix, resolved string
	buffer           []byte
}

// errStopped unwinds a walk whose caller has seen enough.
var errStopped = errors.New("walk stopped")

// Entries yields the entries in order. Check Err afterwards.
func (w *Walk) Entries(ctx context.Context) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if err := w.run(ctx, yield); !errors.Is(err, errStopped) {
			w.Err = err
		}
		// Matchers give up when ctx ends, so what was yielded since may be wrong.
		if err := ctx.Err(); err != nil {
			w.Err = err
		}
	}
}

func (w *Walk) run(ctx context.Context, yield func(Entry) bool) error {
	w.prefix, w.buffer = withSlash(w.Root), make([]byte, 32<<10)
	children, err := w.readDir(ctx, w.Root, 0)
	if err != nil {
		return err
	}
	var rules *ignore.Rules
	if w.GitIgnore {
		if rules, err = w.rulesAboveRoot(); err != nil {
			return err
		}
	}
	return w.visit(ctx, "", children, rules, yield)
}

func (w *Walk) rulesAboveRoot() (*ignore.Rules, error) {
	resolved, err := filepath.EvalSymlinks(w.Root)
	if err != nil {
		return nil, err
	}
	w.resolved = withSlash(resolved)
	var rules *ignore.Rules
	for i := range len(resolved) - 1 {
		if resolved[i] == '/' {
			if rules, err = addRules(rules, resolved[:i+1]); err != nil {
				return nil, err
			}
		}
	}
	return rules, nil
}

// visit yields the children of dir and what is below them. dir is relative, and empty or ends in a slash.
func (w *Walk) visit(ctx context.Context, dir string, children []Entry, rules *ignore.Rules, yield func(Entry) bool) (err error) {
	if w.GitIgnore {
		if rules, err = addRules(rules, w.resolved+dir); err != nil {
			return err
		}
	}
	children = w.admit(ctx, children, rules)
	// "a.txt" sorts between "a" and "a/b", so a directory's entries may be due only after some of its siblings.
	// waiting is a stack: the latest directory is always due first.
	var waiting []Entry
	for len(children) > 0 || len(waiting) > 0 {
		if err := ctx.Err(); err != nil {
			return err
		}
		if last := len(waiting) - 1; last >= 0 && (len(children) == 0 || contentPrecedes(waiting[last], children[0])) {
			if err := w.descend(ctx, waiting[last], rules, yield); err != nil {
				return err
			}
			waiting = waiting[:last]
			continue
		}
		child := children[0]
		if children = children[1:]; !yield(child) {
			return errStopped
		}
		if child.Type == unix.S_IFDIR && w.Enter != nil && w.Enter(child.Relative) {
			waiting = append(waiting, child)
		}
	}
	return nil
}

func (w *Walk) descend(ctx context.Context, dir Entry, rules *ignore.Rules, yield func(Entry) bool) error {
	children, err := w.readDir(ctx, dir.Path, unix.O_NOFOLLOW)
	switch {
	case err == nil:
		return w.visit(ctx, dir.Relative+"/", children, rules, yield)
	case shortage.Is(err):
		return err
	default:
		return ctx.Err()
	}
}

// admit drops the children that are ignored, and counts and drops those that JSON cannot name.
func (w *Walk) admit(ctx context.Context, children []Entry, rules *ignore.Rules) []Entry {
	admitted := children[:0]
	for _, child := range children {
		switch {
		case w.GitIgnore && strings.HasSuffix(child.Path, "/.git"):
		case rules != nil && rules.Ignores(ctx, w.resolved+child.Relative, child.Type == unix.S_IFDIR):
		case !utf8.ValidString(child.Relative):
			w.Omitted++
		default:
			admitted = append(admitted, child)
		}
	}
	return admitted
}

// contentPrecedes reports whether what is in dir sorts before a later sibling of dir.
func contentPrecedes(dir, sibling Entry) bool {
	rest, ok := strings.CutPrefix(sibling.Relative, dir.Relative)
	return !ok || rest > "/"
}

func withSlash(dir string) string {
	return strings.TrimSuffix(dir, "/") + "/"
}
