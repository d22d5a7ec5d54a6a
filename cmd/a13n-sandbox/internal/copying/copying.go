// Package copying copies files between this machine and a Session, as cp -a would.
package copying

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Job has its paths as they were typed. Those of the Session may be relative to its working directory.
type Job struct {
	Sources     []string
	Destination string
	// Inward says that the destination is the Session's, and the sources this machine's.
	Inward bool
	// Measure, unless it is nil, is called for each source. size estimates its bytes, and is zero if unknown.
	Measure func(source string, size func() int64) Meter
}

// A Meter follows the copy of one source.
type Meter interface {
	Add(bytes int)
	Finish(error)
}

// Unmetered is the Meter that shows nothing.
type Unmetered struct{}

// Add does nothing.
func (Unmetered) Add(int) {}

// Finish does nothing.
func (Unmetered) Finish(error) {}

// Run copies each source in turn, and stops at the first failure.
func (j *Job) Run(ctx context.Context, session *client.Session) error {
	var from, to side = remoteSide{session}, localSide{}
	transfer := session.CopyOut
	if j.Inward {
		from, to, transfer = to, from, session.CopyIn
	}
	into := to.isDirectory(ctx, j.Destination)
	for _, source := range j.Sources {
		// As cp does, a slash lets a new name be given to a directory but not to a file.
		if !into && (len(j.Sources) > 1 || strings.HasSuffix(j.Destination, "/") && !from.isDirectory(ctx, source)) {
			return fmt.Errorf("the destination %q is not a directory", j.Destination)
		}
		if !j.Inward && (remoteSide{session}).passesThroughLink(ctx, source) {
			return fmt.Errorf("%q is a link, which is not followed in the sandbox: name the directory that it leads to", source)
		}
		destination := j.Destination
		if into {
			destination = to.join(destination, nameOfCopy(source))
		}
		var meter Meter = Unmetered{}
		if j.Measure != nil {
			meter = j.Measure(source, func() int64 { return from.size(ctx, source) })
		}
		err := transfer(ctx, from.resolve(source), to.resolve(destination), meter.Add)
		meter.Finish(err)
		if err != nil {
			return fmt.Errorf("copy %q: %w", source, err)
		}
	}
	return nil
}

// nameOfCopy is "." for a source that has no name of its own, and so stands for its contents.
func nameOfCopy(source string) string {
	if name := path.Base(source); name != ".." && name != "/" {
		return name
	}
	return "."
}

// A side is this machine or the sandbox.
type side interface {
	resolve(name string) string
	join(directory, name string) string
	// isDirectory follows links. If it cannot tell, the copy will say why.
	isDirectory(ctx context.Context, name string) bool
	// size estimates the stream's bytes. It is zero if unknown.
	size(ctx context.Context, name string) int64
}

type localSide struct{}

func (localSide) resolve(name string) string { return name }

// join does not clean: "link/." is the directory that the user meant, and "link" is not.
func (localSide) join(directory, name string) string { return directory + "/" + name }

func (localSide) isDirectory(_ context.Context, name string) bool {
	info, err := os.Stat(name)
	return err == nil && info.IsDir()
}

func (localSide) size(ctx context.Context, name string) (total int64) {
	// An entry has a header, an extended one for its time, and on average half a block of padding.
	const entryBytes = 3*512 + 256
	_ = filepath.WalkDir(name, func(_ string, entry fs.DirEntry, err error) error { // the copy reports what cannot be read
		if total += entryBytes; err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return ctx.Err()
	})
	return total
}

type remoteSide struct{ *client.Session }

func (r remoteSide) resolve(name string) string {
	return run.Resolve(r.Descriptor().GetWorkingDirectory(), name)
}

func (remoteSide) join(directory, name string) string { return path.Join(directory, name) }

func (r remoteSide) isDirectory(ctx context.Context, name string) bool {
	return r.stat(ctx, name).GetKind() == eipv1.FileKind_DIRECTORY
}

// passesThroughLink reports a name like "link/" or "link/.", of which EIP's clean paths would leave the link itself.
func (r remoteSide) passesThroughLink(ctx context.Context, name string) bool {
	if _, last := path.Split(name); last != "" && last != "." {
		return false
	}
	found, _ := r.FileStat(ctx, &eipv1.FileStatParams{Path: r.resolve(name), FollowSymlinks: new(false)})
	return found.GetInfo().GetKind() == eipv1.FileKind_SYMLINK
}

func (r remoteSide) size(ctx context.Context, name string) int64 {
	return int64(r.stat(ctx, name).GetSizeBytes())
}

func (r remoteSide) stat(ctx context.Context, name string) *eipv1.FileInfo {
	found, _ := r.FileStat(ctx, &eipv1.FileStatParams{Path: r.resolve(name)})
	return found.GetInfo()
}
