package skill

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"

	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/archive/tartree"
)

// A catalog is held in memory.
const (
	maxBytes   = 256 << 20
	maxEntries = 100_000
)

// room is what is left of those.
type room struct{ bytes, entries int64 }

func (r *room) isExceeded() bool { return r.bytes < 0 || r.entries < 0 }

// A file is a skill's regular file, directory or symbolic link.
type file struct {
	name       string
	kind       byte
	executable bool
	// content is a link's target.
	content []byte
}

// read takes the skill as a sandbox would take a project, less its Git data. It returns the credentials that it left out.
func (s *Skill) read(ctx context.Context, left *room) (credentials []string, _ error) {
	root, err := os.OpenRoot(s.Directory)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	stream, sink := io.Pipe()
	packed := make(chan workspace.Report)
	go func() {
		report, err := workspace.Pack(ctx, sink, root, ".", workspace.Options{}, nil)
		_ = sink.CloseWithError(err) // never fails
		packed <- report
	}()
	err = tartree.Read(ctx, stream, func(header *tar.Header, content io.Reader) error { return s.keep(root, header, content, left) })
	_ = stream.CloseWithError(err) // never fails
	if report := <-packed; err == nil {
		credentials, err = report.Credentials, s.readManifest(root)
	}
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("%q: %w", inner.Path, inner.Err)
	}
	hash := sha256.New()
	for _, f := range s.files {
		fmt.Fprintf(hash, "%q %c %t %d\n%s", f.name, f.kind, f.executable, len(f.content), f.content)
	}
	hash.Sum(s.digest[:0])
	return credentials, err
}

func (s *Skill) keep(root *os.Root, header *tar.Header, content io.Reader, left *room) (err error) {
	if slices.Contains(strings.Split(header.Name, "/"), ".git") {
		return nil
	}
	if left.bytes, left.entries = left.bytes-header.Size, left.entries-1; left.isExceeded() {
		return fmt.Errorf("with it the catalog has more than %s or %d entries", quantity.FormatSize(maxBytes), maxEntries)
	}
	f := file{name: header.Name, kind: header.Typeflag, executable: header.Typeflag != tar.TypeSymlink && header.Mode&0o100 != 0}
	switch f.kind {
	case tar.TypeSymlink:
		f.content, err = []byte(header.Linkname), checkLink(root, f.name, header.Linkname)
	case tar.TypeLink:
		if f.kind = tar.TypeReg; s.find(header.Linkname) != nil {
			f.content = s.find(header.Linkname).content
		}
	case tar.TypeReg:
		f.content, err = io.ReadAll(content)
	}
	s.files = append(s.files, f)
	return err
}

func (s *Skill) find(name string) *file {
	if i := slices.IndexFunc(s.files, func(f file) bool { return f.name == name }); i >= 0 {
		return &s.files[i]
	}
	return nil
}

func checkLink(root *os.Root, name, target string) error {
	reached, err := root.Stat(name)
	switch {
	case errors.Is(err, syscall.ELOOP):
		return fmt.Errorf("its link to %q goes round in a circle", target)
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, syscall.ENOTDIR):
		return fmt.Errorf("its link to %q leads nowhere", target)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("its link to %q cannot be followed: %w", target, fs.ErrPermission)
	case err != nil:
		return fmt.Errorf("its link to %q leads out of the skill", target)
	}
	for above := name; above != "."; {
		above = path.Dir(above)
		if info, err := root.Stat(above); err == nil && os.SameFile(info, reached) {
			return fmt.Errorf("its link to %q goes round in a circle", target)
		}
	}
	return nil
}

// readManifest also keeps it as plain UTF-8, which is all that agents read.
func (s *Skill) readManifest(root *os.Root) error {
	manifest := s.find(Manifest)
	if manifest == nil || manifest.kind == tar.TypeDir {
		return fmt.Errorf("its %s is no file", Manifest)
	}
	var err error
	if manifest.kind == tar.TypeSymlink {
		manifest.kind = tar.TypeReg
		if info, _ := root.Stat(Manifest); info == nil || !info.Mode().IsRegular() {
			return fmt.Errorf("its %s is no file", Manifest)
		} else if manifest.content, err = root.ReadFile(Manifest); err != nil {
			return err
		}
	}
	if manifest.content, err = s.parseManifest(manifest.content); err != nil {
		return fmt.Errorf("%s: %w", Manifest, err)
	}
	return nil
}

// AddTo writes each skill as a directory of its name in folder.
func (c *Catalog) AddTo(stream *tar.Writer, folder string) error {
	for _, s := range c.Skills {
		for _, f := range s.files {
			header, content := &tar.Header{Name: path.Join(folder, s.Name, f.name), Typeflag: f.kind, Mode: 0o644}, f.content
			if f.executable || f.kind == tar.TypeDir {
				header.Mode = 0o755
			}
			if f.kind == tar.TypeSymlink {
				header.Linkname, content = string(content), nil
			}
			header.Size = int64(len(content))
			if err := stream.WriteHeader(header); err != nil {
				return err
			} else if _, err := stream.Write(content); err != nil {
				return err
			}
		}
	}
	return nil
}
