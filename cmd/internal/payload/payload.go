// Package payload copies chosen files for a sandbox to see. Package workspace decides what a copy has.
package payload

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/nofollow"
	"a13n-sandbox/proto/subpath"
)

const (
	maxEntries = 10_000
	maxBytes   = 1 << 30
)

var errTooMany = errors.New("with it there are more than 10,000 entries")

// Options say which credentials a payload takes.
type Options struct {
	// Include has the values of --include.
	Include []string
	// ByAgent says that the user did not make the selections, so that naming a credential does not take it.
	ByAgent bool
	// NoLinks refuses every link and reparse point, even one that stays within the payload.
	NoLinks bool
}

// A Payload is a list of files, directories and links that passed every check.
type Payload struct {
	// base is absolute, without links.
	base string
	// names are the selections, relative to base.
	names   []string
	noLinks bool
	// entries has each directory before what lies in it.
	entries []entry
	bytes   int64
	report  workspace.Report
}

type entry struct {
	name string // in the copy
	path string // on this machine
	stat nofollow.Stat
	// content, unless it is nil, replaces a file's own.
	content []byte
	// target is a link's.
	target string
}

// Report names what was left out.
func (p *Payload) Report() workspace.Report { return p.report }

// Size returns how many entries there are, and how many bytes in files.
func (p *Payload) Size() (entries int, bytes int64) { return len(p.entries), p.bytes }

func refuse(name string, cause error) error {
	if failure, ok := errors.AsType[*fs.PathError](cause); ok {
		cause = failure.Err
	}
	if errors.Is(cause, fs.ErrNotExist) {
		return fmt.Errorf("--payload: %q does not exist", name)
	}
	return &Refusal{name, cause}
}

// A Refusal is a file that cannot be in a payload.
type Refusal struct {
	Name  string
	Cause error
}

func (r *Refusal) Unwrap() error { return r.Cause }

func (r *Refusal) Error() string {
	return fmt.Sprintf("--payload: %q: %v; to show a folder without copying it, use --mount type=bind,source=FOLDER,destination=/workspace,readonly", r.Name, r.Cause)
}

// Survey lists what selections name in the directory base. It writes nothing.
func Survey(ctx context.Context, base string, selections []string, o Options) (_ *Payload, err error) {
	p := &Payload{noLinks: o.NoLinks}
	if p.names, err = localNames(base, selections); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(base)
	if err != nil {
		return nil, refuse(base, err)
	}
	defer root.Close()
	for _, name := range p.names {
		if err := checkParents(root, name); err != nil {
			return nil, err
		}
	}
	search := workspace.Options{Include: o.Include}
	if !o.ByAgent {
		// The search also counts what is left out, so its bound is loose. add has the exact one.
		search.Only, search.MaxEntries = p.names, 2*maxEntries
	}
	source, err := workspace.Open(ctx, root, search)
	if err != nil {
		return nil, refuseEntry(err)
	}
	defer source.Close()
	p.base = source.Path()
	for _, name := range p.names {
		if err := p.addParents(name); err != nil {
			return nil, err
		}
		if err := source.Walk(ctx, name, name, p.add); err != nil {
			return nil, refuseEntry(err)
		}
	}
	p.report = source.Report()
	return p, nil
}

// refuseEntry makes a Refusal of an error that names an entry.
func refuseEntry(err error) error {
	failure, ok := errors.AsType[*fs.PathError](err)
	if !ok {
		return err
	}
	name := failure.Path
	if unquoted, err := strconv.Unquote(name); err == nil {
		name = unquoted // as package tartree names it
	}
	if errors.Is(err, workspace.ErrTooManyEntries) {
		err = errTooMany
	}
	return refuse(name, err)
}

func localNames(base string, selections []string) ([]string, error) {
	var names []string
	for _, selection := range selections {
		if selection == "" {
			return nil, errors.New("--payload needs a path: . is the current folder")
		}
		name := hostpath.Clean(selection)
		if filepath.IsAbs(name) {
			name, _ = hostpath.Rel(base, name) // cannot fail: both are absolute
		}
		if !filepath.IsLocal(name) {
			return nil, refuse(selection, errors.New("it lies outside the current folder"))
		}
		if i := slices.IndexFunc(names, func(other string) bool { return within(other, name) || within(name, other) }); i >= 0 {
			return nil, refuse(selection, fmt.Errorf("it overlaps %q", selections[i]))
		}
		names = append(names, name)
	}
	return names, nil
}

// within ignores case where the system does.
func within(directory, path string) bool {
	if runtime.GOOS == "windows" {
		directory, path = strings.ToUpper(directory), strings.ToUpper(path)
	}
	return subpath.Within(directory, path)
}

// Holds reports whether path is a selection, or lies in one. path is absolute, without links.
func (p *Payload) Holds(path string) bool {
	return slices.ContainsFunc(p.names, func(name string) bool { return within(hostpath.Join(p.base, name), path) })
}

func checkParents(root *os.Root, name string) error {
	parent := hostpath.Dir(name)
	if parent == "." {
		return nil
	}
	if err := checkParents(root, parent); err != nil {
		return err
	}
	if info, err := root.Lstat(parent); err != nil {
		return refuse(parent, err)
	} else if info.Mode()&(fs.ModeSymlink|fs.ModeIrregular) != 0 && !info.IsDir() {
		return refuse(parent, errors.New("it is a symbolic link, so name the folder that it leads to"))
	}
	return nil
}

func (p *Payload) addParents(name string) error {
	parent := hostpath.Dir(name)
	if parent == "." || slices.ContainsFunc(p.entries, func(e entry) bool { return e.name == parent }) {
		return nil
	}
	if err := p.addParents(parent); err != nil {
		return err
	}
	e := entry{name: parent, path: hostpath.Join(p.base, parent)}
	var err error
	if e.stat, err = nofollow.Lstat(e.path); err != nil {
		return refuse(parent, err)
	} else if !e.stat.IsDir() {
		return refuse(parent, syscall.ENOTDIR)
	}
	return p.admit(e)
}

func (p *Payload) add(found workspace.Entry) error {
	if found.Name == "." {
		return nil
	}
	return p.admit(entry{name: found.Name, path: found.Path, stat: found.Stat, content: found.Content})
}

func (p *Payload) admit(e entry) (err error) {
	switch {
	case len(p.entries) == maxEntries:
		err = errTooMany
	case p.noLinks && (e.stat.IsLink() || e.stat.IsReparsePoint):
		err = errors.New("it is a link or a reparse point")
	case e.stat.IsDir():
	case e.stat.IsLink():
		e.target, err = p.linkTarget(e)
	case !e.stat.IsRegular():
		err = errors.New("it is neither a file nor a directory")
	case e.stat.Size > maxBytes-p.bytes:
		err = errors.New("with it there is more than 1 GiB")
	default:
		p.bytes += e.stat.Size
	}
	if err != nil {
		return refuse(e.name, err)
	}
	p.entries = append(p.entries, e)
	return nil
}
