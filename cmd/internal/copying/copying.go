// Package copying copies files between this machine and a Session, as cp -a would. But credentials
// stay here, and a copy out neither loses the user's work nor writes what tools would run.
package copying

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Job has its paths as they were typed. Those of the Session may be relative to its working directory.
type Job struct {
	Sources     []string
	Destination string
	// Inward says that the destination is the Session's, and the sources this machine's.
	Inward bool
	// Named says that the Session is a named sandbox's.
	Named bool
	// Include is for a copy in, as in [Tree], and Force for a copy out, as in [Delivery].
	Include []string
	Force   bool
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

// Run stops at the first failure. A copy out writes nothing until all of its sources have arrived.
func (j *Job) Run(ctx context.Context, session *client.Session) ([]Report, error) {
	record := Record{Device: session.Descriptor().GetDeviceId(), Named: j.Named}
	if j.Inward {
		return j.copyIn(ctx, session, record)
	}
	delivery := &Delivery{Record: record, Base: realPath("."), Force: j.Force}
	defer delivery.Close()
	err := j.each(ctx, remoteSide{session}, localSide{}, func(source, destination string, progress func(int)) error {
		place, err := placeOf(destination)
		if err != nil {
			return err
		}
		return delivery.Receive(ctx, session, source, place, progress)
	})
	if err != nil {
		return nil, err
	}
	report, err := delivery.Write(ctx)
	return []Report{report}, err
}

func (j *Job) copyIn(ctx context.Context, session *client.Session, record Record) (reports []Report, _ error) {
	err := j.each(ctx, localSide{}, remoteSide{session}, func(source, destination string, progress func(int)) error {
		report, err := j.send(ctx, session, source, destination, record, progress)
		reports = append(reports, report)
		return err
	})
	return reports, err
}

func (j *Job) send(ctx context.Context, session *client.Session, source, destination string, record Record, progress func(int)) (Report, error) {
	if info, err := os.Lstat(source); err != nil {
		return Report{}, err
	} else if !info.IsDir() {
		parent, name := filepath.Split(source)
		return SendFile(hostpath.Join(realPath(parent), name), destination, record, func() error { return session.CopyIn(ctx, source, destination, progress) })
	}
	path := realPath(source)
	root, err := os.OpenRoot(path)
	if err != nil {
		return Report{}, err
	}
	defer root.Close()
	report, err := Tree{Root: root, Name: ".", Path: path, Options: workspace.Options{Include: j.Include}}.Send(ctx, session, destination, record, progress)
	report.LeftOut = report.LeftOut.Under(source)
	return report, err
}

// each calls transfer with every source and the name of its copy.
func (j *Job) each(ctx context.Context, from, to side, transfer func(source, destination string, progress func(bytes int)) error) error {
	into := to.isDirectory(ctx, j.Destination)
	for _, source := range j.Sources {
		// As cp does, a slash lets a new name be given to a directory but not to a file.
		if !into && (len(j.Sources) > 1 || strings.HasSuffix(j.Destination, "/") && !from.isDirectory(ctx, source)) {
			return fmt.Errorf("the destination %q is not a directory", j.Destination)
		}
		if remote, ok := from.(remoteSide); ok {
			if err := remote.checkSource(ctx, source); err != nil {
				return err
			}
		}
		destination := j.Destination
		if into {
			destination = to.join(destination, nameOfCopy(source))
		}
		var meter Meter = Unmetered{}
		if j.Measure != nil {
			meter = j.Measure(source, func() int64 { return from.size(ctx, source) })
		}
		err := transfer(from.resolve(source), to.resolve(destination), meter.Add)
		meter.Finish(err)
		if err != nil {
			return fmt.Errorf("copy %q: %w", source, err)
		}
	}
	return nil
}

// placeOf does not follow a link at the end of destination, which an earlier copy may have put there.
func placeOf(destination string) (Place, error) {
	if info, err := os.Lstat(destination); err == nil && info.IsDir() {
		return Place{realPath(destination), "."}, nil
	}
	parent, name := filepath.Split(strings.TrimRight(destination, "/"))
	_, err := os.Stat(parent + ".")
	return Place{realPath(parent), name}, err
}

// realPath returns the absolute path, without links, that path leads to.
func realPath(path string) string {
	reached, _ := hostpath.Follow(hostpath.Rooted(cmp.Or(path, ".")))
	return reached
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

func (localSide) size(ctx context.Context, name string) int64 { return StreamSize(ctx, name) }

// StreamSize estimates the bytes of a copy of what is at name.
func StreamSize(ctx context.Context, name string) (total int64) {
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
	return sandbox.Resolve(r.Descriptor().GetWorkingDirectory(), name)
}

func (remoteSide) join(directory, name string) string { return path.Join(directory, name) }

func (r remoteSide) isDirectory(ctx context.Context, name string) bool {
	return r.stat(ctx, name).GetKind() == eipv1.FileKind_DIRECTORY
}

// checkSource refuses a name like "link/" or "link/.", of which EIP's clean paths would leave the link itself.
func (r remoteSide) checkSource(ctx context.Context, name string) error {
	if _, last := path.Split(name); last != "" && last != "." {
		return nil
	}
	found, _ := r.FileStat(ctx, &eipv1.FileStatParams{Path: r.resolve(name), FollowSymlinks: new(false)})
	if found.GetInfo().GetKind() == eipv1.FileKind_SYMLINK {
		return fmt.Errorf("%q is a link, which is not followed in the sandbox: name the directory that it leads to", name)
	}
	return nil
}

func (r remoteSide) size(ctx context.Context, name string) int64 {
	return int64(r.stat(ctx, name).GetSizeBytes())
}

func (r remoteSide) stat(ctx context.Context, name string) *eipv1.FileInfo {
	found, _ := r.FileStat(ctx, &eipv1.FileStatParams{Path: r.resolve(name)})
	return found.GetInfo()
}
