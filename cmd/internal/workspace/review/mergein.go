package review

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace"
)

// Merged tells what a MergeIn did.
type Merged struct {
	// Paths are the files that were written or removed in the sandbox.
	Paths []string
	// Step is the one that was made, or zero.
	Step uint64
	// Commits says that the sandbox's Git was brought up to the user's. GitErr says why it could not be, if so.
	Commits bool
	GitErr  error
	LeftOut workspace.Report
}

// IsZero reports whether there is nothing to tell the user.
func (m Merged) IsZero() bool { return len(m.Paths) == 0 && !m.Commits && m.GitErr == nil }

// MergeIn brings what the user has changed since the base into the workspace, as one step, and makes the project the new base.
// A conflict is a [*ConflictError]. After any error the workspace is as it was; after a kill, the next call finishes the work.
func (r *Review) MergeIn(ctx context.Context, o workspace.Options) (result Merged, _ error) {
	err := r.change(ctx, func(v *view, p *project, _ *logbook) (err error) {
		result, err = v.mergeIn(ctx, p, o)
		return err
	})
	return result, err
}

// Behind returns the paths that the user has changed since the base, which MergeIn would bring.
func (r *Review) Behind(ctx context.Context, o workspace.Options) (paths []string, _ error) {
	err := r.change(ctx, func(v *view, p *project, _ *logbook) error {
		found, err := v.scan(ctx, p, o)
		for _, c := range found.changes {
			if !c.after.same(v.at(c.path).file()) {
				paths = append(paths, c.path)
			}
		}
		return err
	})
	return paths, err
}

func (v *view) mergeIn(ctx context.Context, p *project, o workspace.Options) (Merged, error) {
	next := v.base
	next.Read = time.Now()
	asked := make(chan head, 1)
	go func() { asked <- headOf(ctx, p.path) }()
	found, err := v.scan(ctx, p, o)
	result, now := Merged{LeftOut: found.leftOut}, <-asked
	if err != nil || found.changes == nil && (now == v.base.Head || now.Commit == "") {
		return result, err
	}
	changes, err := pairRenames(ctx, v.contents, found.changes)
	if err != nil {
		return result, err
	}
	m := &merger{target: workspaceTarget{v}, contents: v.contents, inSource: func(path string) entry {
		e, _ := p.look(path, false) // it has just been walked
		return e
	}}
	planned, err := m.merge(ctx, changes)
	if err != nil {
		return result, err
	} else if conflicts := planned.conflicts(); conflicts != nil {
		return result, &ConflictError{conflicts}
	}
	word := newID()
	entries, err := storeTree(ctx, string(v.folder), word, v.contents, found.changes)
	if err != nil {
		return result, err
	}
	next.Overlay = maps.Clone(v.common.overlay)
	for path, s := range entries {
		s.Modified = found.modified[path]
		next.Overlay[path] = s
	}
	next.Credentials = slices.Compact(slices.Sorted(slices.Values(slices.Concat(next.Credentials, found.leftOut.Credentials))))
	// A process in the sandbox may have written while the project was read.
	last, err := v.asOf(ctx, nil)
	if err != nil {
		return result, err
	} else if wordOf(last.step) != wordOf(v.step) || slices.ContainsFunc(planned.writes, func(w change) bool { return !last.at(w.path).file().same(w.before.file()) }) {
		return result, errors.New("the sandbox changed a file while your changes to it were being merged: try again")
	}
	if result, err = v.bringIn(ctx, planned.writes, word, next, now); err != nil {
		ctx, cancel := sandbox.Regardless(ctx)
		defer cancel()
		if failure := v.remote.moveTo(ctx, last.step.GetNumber()); failure != nil {
			err = errors.Join(err, fmt.Errorf("the sandbox may have a part of your changes, since it did not return to step %d: %w", last.step.GetNumber(), failure))
		}
		return Merged{}, fmt.Errorf("merge your changes into the sandbox: %w", err)
	}
	result.LeftOut = found.leftOut
	return result, nil
}

// bringIn names the new base last. With the earlier one the user's changes only seem to be the sandbox's too,
// but with the new one a file that had not arrived would seem to have been deleted there.
func (v *view) bringIn(ctx context.Context, writes []change, word string, next base, now head) (result Merged, err error) {
	if err := v.write(ctx, writes); err != nil {
		return result, err
	}
	sandbox.Step(ctx, "brought in")
	if now != next.Head && now.Commit != "" {
		if result.Commits, result.GitErr = v.followHead(ctx, now); result.GitErr == nil {
			next.Head = now
		} else if len(writes) == 0 && maps.Equal(next.Overlay, v.common.overlay) {
			return result, nil
		}
	}
	if err := v.folder.Write(basePrefix+word, encode(next)); err != nil {
		return result, err
	}
	step, err := v.remote.record(ctx, word, "your changes to the project")
	if err != nil {
		return result, err
	}
	result.Step = step.GetNumber()
	then, err := v.asOf(ctx, &result.Step)
	if err != nil {
		return result, err
	}
	for _, w := range writes {
		if there := then.at(w.path).file(); there.Kind != unkept && !there.same(w.after.file()) {
			return result, fmt.Errorf("%q was changed there meanwhile", w.path)
		} else if w.before.isFile() || w.after.isFile() {
			result.Paths = append(result.Paths, w.path)
		}
	}
	return result, nil
}

// write makes a plan's writes in the workspace.
func (v *view) write(ctx context.Context, writes []change) error {
	var entries []entry
	for _, w := range writes {
		if w.after.exists() {
			entries = append(entries, w.after)
		}
	}
	if err := v.contents.fetch(ctx, entries...); err != nil {
		return err
	}
	for _, w := range slices.Backward(writes) {
		if !w.clearsFirst() {
			continue
		}
		// A directory that the sandbox has put more into stays.
		if err := v.remote.remove(ctx, w.path, w.before.Kind); err != nil && (w.before.Kind != directory || w.after.exists()) {
			return err
		}
	}
	if entries == nil {
		return nil
	}
	return v.remote.unpack(ctx, func(stream io.Writer) error {
		buffered := bufio.NewWriterSize(stream, bufferBytes)
		// The time is the present, so that a build in the sandbox sees that the file is new.
		archive, now := tar.NewWriter(buffered), time.Now()
		for _, w := range writes {
			if !w.after.exists() {
				continue
			}
			err := archive.WriteHeader(&tar.Header{
				Typeflag: map[kind]byte{regular: tar.TypeReg, symlink: tar.TypeSymlink, directory: tar.TypeDir}[w.after.Kind],
				Name:     w.path, Linkname: w.after.Target, Size: w.after.Size, Mode: int64(w.after.Mode), ModTime: now, Format: tar.FormatPAX,
			})
			if err == nil && w.after.Kind == regular {
				err = v.contents.copyTo(ctx, archive, w.after)
			}
			if err != nil {
				return err
			}
		}
		return errors.Join(archive.Close(), buffered.Flush())
	})
}

type workspaceTarget struct{ *view }

func (t workspaceTarget) find(path string) (entry, error) { return t.at(path), nil }

func (t workspaceTarget) within(directory string) (map[string]entry, error) {
	inside := map[string]entry{}
	for _, path := range slices.AppendSeq(t.start.paths(directory+"/"), maps.Keys(t.changed)) {
		if strings.HasPrefix(path, directory+"/") && t.at(path).exists() {
			inside[path] = t.at(path)
		}
	}
	return inside, nil
}

// additions leaves out what the user ignores, such as a build's copy of a source file.
func (t workspaceTarget) additions(ctx context.Context) ([]change, error) {
	ignores, err := workspace.NewIgnores(ctx, t.base.Project, nil)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(t.changes(), func(c change) bool { return c.before.exists() || c.after.Kind != regular || ignores.Has(c.path, false) }), nil
}
