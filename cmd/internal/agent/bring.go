package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/userconfig"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/archive/tartree"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// These bound each thing that a profile brings, since it is copied at every start.
const (
	maxBroughtBytes   = 256 << 20
	maxBroughtEntries = 100_000
)

// usersPath returns where the user has what a profile calls name. It is relative for a user without a home.
func (p *Profile) usersPath(name string) string {
	for folder, variable := range p.MovedBy {
		if below, ok := strings.CutPrefix(name, path.Clean(folder)+"/"); ok && filepath.IsAbs(os.Getenv(variable)) {
			return filepath.Join(os.Getenv(variable), below)
		}
	}
	if below, inHome := strings.CutPrefix(name, "~/"); inHome {
		return filepath.Join(hostpath.Home(), below)
	}
	return name
}

// bring copies the user's file or folder, if they have it.
func (h home) bring(ctx context.Context, from, name string) error {
	source, err := hostpath.Real(from)
	if !filepath.IsAbs(from) || userconfig.IsAbsent(err) {
		return nil
	} else if err = cmp.Or(err, h.makeParent(ctx, name)); err != nil {
		return err
	}
	directory, base := path.Split(h.resolve(name))
	opened, err := h.session.ArchiveWrite(ctx, &eipv1.ArchiveWriteParams{Path: path.Clean(directory)})
	if err != nil {
		return err
	}
	stream := h.session.WriteStream(ctx, opened.GetStream())
	b := &bundle{stream: tartree.NewWriter(ctx, stream), top: base}
	err = b.add(ctx, source, base)
	if err = cmp.Or(err, b.stream.Close(), stream.Close()); err == nil && b.leftOut != nil {
		err = fmt.Errorf("credentials, and links to anything but a skill or a Markdown file, stay behind: %s", strings.Join(b.leftOut, ", "))
	}
	return err
}

// A bundle is a copy of the user's instructions or skills. Those may be a stranger's, so it follows a link only where
// people put their own: right in the top folder, to a skill or a Markdown file. Any other link stays a link.
type bundle struct {
	stream *tartree.Writer
	top    string
	bytes  int64
	// leftOut has names in the copy.
	leftOut []string
}

// add copies source, which has no link in it, under a name.
func (b *bundle) add(ctx context.Context, source, name string) error {
	e, err := tartree.At(source, name)
	if err != nil {
		return &fs.PathError{Op: "read", Path: source, Err: err}
	} else if !e.IsDir() {
		return b.addEntry(workspace.Entry{Entry: e})
	}
	root, err := os.OpenRoot(source)
	if err != nil {
		return err
	}
	defer root.Close()
	folder, err := workspace.Open(ctx, root, workspace.Options{MaxEntries: maxBroughtEntries})
	if err != nil {
		return err
	}
	defer folder.Close()
	err = folder.Walk(ctx, ".", name, func(e workspace.Entry) error {
		switch {
		case strings.Contains(e.Name+"/", "/.git/"):
			return nil
		case !e.IsLink() || path.Dir(e.Name) != b.top:
			return b.addEntry(e)
		}
		if target, err := hostpath.Real(e.Path); err == nil && isInstruction(target) {
			return b.add(ctx, target, e.Name)
		}
		b.leftOut = append(b.leftOut, e.Name)
		return nil
	})
	for _, withheld := range folder.Report().Credentials {
		b.leftOut = append(b.leftOut, path.Join(name, withheld))
	}
	return err
}

func (b *bundle) addEntry(e workspace.Entry) error {
	if b.bytes += e.Size; b.bytes > maxBroughtBytes {
		return errors.New("it is larger than 256 MiB")
	} else if e.Content != nil {
		return b.stream.AddContent(e.Entry, e.Content)
	}
	if e.IsDir() {
		e.Mode |= 0o700 // the next start writes in it again
	}
	return b.stream.Add(e.Entry, nil)
}

// isInstruction reports whether target is a Markdown file, or the folder of a skill.
func isInstruction(target string) bool {
	if filepath.Ext(target) != ".md" {
		target = filepath.Join(target, "SKILL.md")
	}
	info, err := os.Stat(target)
	return err == nil && info.Mode().IsRegular()
}
