package review

import (
	"cmp"
	"compress/zlib"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// A Role is what a line of a patch is, for its colour.
type Role int

// The roles.
const (
	RolePlain Role = iota
	RoleHeader
	RoleHunk
	RoleAdded
	RoleRemoved
)

// PatchOptions say how a patch is written.
type PatchOptions struct {
	// Binary writes out the contents of binary files. Without it they are only named, and git apply refuses the patch.
	Binary bool
	// Line gets each line, without its newline. One that is no header is not safe for a terminal.
	Line func(Role, string) error
}

// Patch writes what [Review.Stat] counts, as git apply takes it.
func (r *Review) Patch(ctx context.Context, s Selection, o PatchOptions) (left Left, _ error) {
	v, err := r.open(ctx)
	if err != nil {
		return left, err
	}
	defer v.close()
	chosen, err := v.choose(ctx, s)
	if err != nil {
		return left, err
	}
	p := &patcher{PatchOptions: o, view: v, err: v.contents.fetchTexts(ctx, chosen.changes)}
	for _, c := range chosen.changes {
		if c.before.exists() && c.after.exists() && c.before.Kind != c.after.Kind { // a patch cannot change a kind
			p.file(ctx, change{path: c.path, before: c.before})
			c.before = entry{}
		}
		p.file(ctx, c)
	}
	return chosen.left, p.err
}

// A patcher does nothing once it has an error.
type patcher struct {
	PatchOptions
	view *view
	err  error
}

func (p *patcher) line(role Role, text string) {
	if p.err == nil {
		p.err = p.Line(role, text)
	}
}

func (p *patcher) file(ctx context.Context, c change) {
	if p.err != nil {
		return
	}
	var f FileStat
	f, p.err = p.view.contents.compare(ctx, c)
	oldName, newName := quotePath("a/"+c.origin()), quotePath("b/"+c.path)
	p.line(RoleHeader, "diff --git "+oldName+" "+newName)
	switch {
	case f.Status == Added:
		oldName = "/dev/null"
		p.line(RoleHeader, "new file mode "+f.NewMode)
	case f.Status == Deleted:
		newName = "/dev/null"
		p.line(RoleHeader, "deleted file mode "+f.OldMode)
	case f.OldMode != f.NewMode:
		p.line(RoleHeader, "old mode "+f.OldMode)
		p.line(RoleHeader, "new mode "+f.NewMode)
	}
	if f.Status == Renamed {
		p.line(RoleHeader, "rename from "+quotePath(c.from))
		p.line(RoleHeader, "rename to "+quotePath(c.path))
	}
	if c.before.sameContent(c.after) {
		return
	} else if f.Binary && !p.Binary {
		p.line(RolePlain, "Binary files "+oldName+" and "+newName+" differ")
		return
	}
	index := "index " + p.blobName(ctx, c.before, f.Binary) + ".." + p.blobName(ctx, c.after, f.Binary)
	if f.OldMode == f.NewMode {
		index += " " + f.NewMode
	}
	if p.line(RoleHeader, index); f.Binary {
		p.line(RolePlain, "GIT binary patch")
		p.literal(ctx, c.after)
		p.literal(ctx, c.before)
	} else if f.Hunks != nil {
		p.line(RoleHeader, "--- "+oldName)
		p.line(RoleHeader, "+++ "+newName)
	}
	for _, h := range f.Hunks {
		p.hunk(h)
	}
}

func (p *patcher) hunk(h Hunk) {
	span := func(start, count int) string {
		if count == 1 {
			return strconv.Itoa(start)
		}
		return fmt.Sprintf("%d,%d", start, count)
	}
	p.line(RoleHunk, "@@ -"+span(h.OldStart, h.OldLines)+" +"+span(h.NewStart, h.NewLines)+" @@")
	for _, line := range h.Lines {
		role := RolePlain
		switch line[0] {
		case '+':
			role = RoleAdded
		case '-':
			role = RoleRemoved
		}
		text, hasNewline := strings.CutSuffix(line, "\n")
		if p.line(role, text); !hasNewline {
			p.line(RolePlain, `\ No newline at end of file`)
		}
	}
}

// blobName is what the user's Git calls e's content. Git checks a binary patch by the whole name.
func (p *patcher) blobName(ctx context.Context, e entry, whole bool) string {
	hash := sha1.New()
	if len(p.view.base.Head.Commit) == 2*sha256.Size {
		hash = sha256.New()
	}
	name := strings.Repeat("0", 2*hash.Size())
	if e.exists() && p.err == nil {
		fmt.Fprintf(hash, "blob %d\x00", e.Size+int64(len(e.Target)))
		p.err = p.view.contents.copyTo(ctx, hash, e)
		name = fmt.Sprintf("%x", hash.Sum(nil))
	}
	if whole {
		return name
	}
	const brief = 12
	return name[:brief]
}

// literal writes a whole content, deflated.
func (p *patcher) literal(ctx context.Context, e entry) {
	if p.line(RolePlain, fmt.Sprint("literal ", e.Size+int64(len(e.Target)))); p.err != nil {
		return
	}
	lines := &base85Lines{patcher: p}
	deflated, _ := zlib.NewWriterLevel(lines, zlib.BestSpeed) // the level is valid
	if err := cmp.Or(p.view.contents.copyTo(ctx, deflated, e), deflated.Close()); err != nil {
		p.err = err
	}
	lines.flush()
	p.line(RolePlain, "")
}

// base85Lines writes bytes as a binary patch has them: a letter for how many there are in the line, and then five digits for each four.
type base85Lines struct {
	*patcher
	pending []byte
}

const (
	lineLengths  = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
	base85Digits = "0123456789" + lineLengths + "!#$%&()*+-;<=>?@^_`{|}~"
)

func (w *base85Lines) Write(content []byte) (int, error) {
	for _, b := range content {
		if w.pending = append(w.pending, b); len(w.pending) == len(lineLengths) {
			w.flush()
		}
	}
	return len(content), w.err
}

func (w *base85Lines) flush() {
	if len(w.pending) == 0 {
		return
	}
	line := []byte{lineLengths[len(w.pending)-1]}
	for start := 0; start < len(w.pending); start += 4 {
		var group [4]byte
		copy(group[:], w.pending[start:])
		var digits [5]byte
		for i, value := len(digits)-1, binary.BigEndian.Uint32(group[:]); i >= 0; i, value = i-1, value/85 {
			digits[i] = base85Digits[value%85]
		}
		line = append(line, digits[:]...)
	}
	w.pending = w.pending[:0]
	w.line(RolePlain, string(line))
}

// quotePath writes a path as C would, if it has a space or what cannot be printed. Without quotes, Git has to guess where a name with a space ends.
func quotePath(path string) string {
	var quoted strings.Builder
	for rest := path; rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		if i := strings.IndexRune("\"\\\t\n\r", r); i >= 0 {
			quoted.WriteString(`\` + `"\tnr`[i:i+1])
		} else if r != utf8.RuneError && strconv.IsPrint(r) {
			quoted.WriteRune(r)
		} else {
			for _, b := range []byte(rest[:size]) {
				fmt.Fprintf(&quoted, `\%03o`, b)
			}
		}
		rest = rest[size:]
	}
	if quoted.Len() == len(path) && !strings.Contains(path, " ") {
		return path
	}
	return `"` + quoted.String() + `"`
}
