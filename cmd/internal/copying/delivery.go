package copying

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/archive/tartree"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Place is where on this machine a copy is to be.
type Place struct {
	// Directory exists, and is an absolute path without links.
	Directory string
	// Name is relative to it. No link in it is followed, and its missing parents are made.
	Name string
}

func (p Place) path() string { return hostpath.Join(p.Directory, p.Name) }

// A Delivery is a copy out of a sandbox. It receives all of its sources, judges
// them, and only then writes. The caller closes it.
type Delivery struct {
	Record Record
	// Base is the folder that the user works in, as an absolute path without links. See [autorun.NewGuard].
	Base string
	// Project is searched whole for links from files that tools run. Without one, the destination's repository is.
	Project string
	// Force replaces the user's own changes, and writes the files that tools run.
	Force bool
	// MaxBytes caps each source. Zero is no cap.
	MaxBytes uint64

	parcels []*parcel
}

// A parcel is one source of a Delivery.
type parcel struct {
	*spool
	Place
}

// A Report tells what a copy did. Its paths are this machine's.
type Report struct {
	Files, Bytes int64
	// From and To are where a copy in was made from and to, and sent has what it took.
	From, To string
	sent     map[string]digest
	// LeftOut is what was not copied in.
	LeftOut workspace.Report
	// HeldBack are files that tools run unasked, or folders of them, which were not written.
	HeldBack []string
	// Untouched are Git directories that were here already, and were not written.
	Untouched []string
	// Stripped are the hooks, settings and other files that a new Git directory arrived without.
	Stripped []string
	// Unrecorded says why the copy, which was made, could not be noted in its Record.
	Unrecorded error
}

// Receive fetches what is at remote, and writes nothing yet. progress is told of the stream's bytes.
func (d *Delivery) Receive(ctx context.Context, session *client.Session, remote string, to Place, progress func(bytes int)) error {
	opened, err := session.ArchiveRead(ctx, &eipv1.ArchiveReadParams{Path: remote})
	if err != nil {
		return err
	}
	stream := session.ReadStream(ctx, opened.GetStream())
	err = d.receive(ctx, io.TeeReader(stream, counter(progress)), to)
	return cmp.Or(stream.Close(), err)
}

func (d *Delivery) receive(ctx context.Context, stream io.Reader, to Place) error {
	s, err := newSpool(to.Directory)
	if err != nil {
		return err
	}
	d.parcels = append(d.parcels, &parcel{s, to})
	return s.fill(ctx, stream, to, d.MaxBytes)
}

// Write puts what was received in place. If that would lose work, it writes nothing and returns a [*ConflictError].
func (d *Delivery) Write(ctx context.Context) (Report, error) {
	earlier, err := d.Record.load()
	if err != nil {
		return Report{}, err
	}
	report, err := d.judge(ctx, earlier)
	if err != nil {
		return report, err
	}
	for _, p := range d.parcels {
		if !slices.ContainsFunc(p.entries, func(e *entry) bool { return e.wanted || e.isHere }) {
			return report, &RefusedError{p.path()}
		}
	}
	news := newHistory()
	for _, p := range d.parcels {
		if err == nil {
			err = p.write(ctx)
		}
		for _, e := range p.entries {
			if e.written && e.kind != tar.TypeDir {
				news.Out[e.path] = e.sum
			}
			if e.written && e.isFresh {
				news.Folders[e.path] = true
			}
			if e.written && e.kind == tar.TypeReg {
				report.Files, report.Bytes = report.Files+1, report.Bytes+e.size
			}
		}
	}
	if len(news.Out)+len(news.Folders) > 0 {
		report.Unrecorded = d.Record.add(news)
	}
	return report, err
}

// A RefusedError is a source of which nothing at all may be written. The Report says why.
type RefusedError struct{ Path string }

func (e *RefusedError) Error() string {
	return "nothing was written, since all that was to be " + List([]string{e.Path}) + " is held back"
}

// Close frees what was received.
func (d *Delivery) Close() {
	for _, p := range d.parcels {
		_ = p.file.Close() // nothing in it is needed
	}
}

func (p *parcel) write(ctx context.Context) (err error) {
	target, err := tartree.OpenTarget(p.Directory)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.Close()) }()
	for _, e := range p.entries {
		if !e.wanted {
			continue
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		header, content := &tar.Header{Typeflag: e.kind, Name: e.name, Linkname: e.target, Mode: e.mode, ModTime: e.modified}, p.content(e)
		if e.rewritten != nil {
			content = bytes.NewReader(e.rewritten)
		} else if e.twin != nil && e.twin.written && e.twin.rewritten == nil {
			header.Typeflag, header.Linkname = tar.TypeLink, e.twin.name
		}
		if err := target.Put(header, content); err != nil {
			return &fs.PathError{Op: "write", Path: fmt.Sprintf("%.1024q", e.path), Err: err}
		}
		e.written = true
	}
	return nil
}

// A counter is told how much is written to it.
type counter func(bytes int)

func (c counter) Write(p []byte) (int, error) {
	c(len(p))
	return len(p), nil
}
