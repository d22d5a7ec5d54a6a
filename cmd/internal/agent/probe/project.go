package probe

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/archive/tartree"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Project is a copy of one, taken once, so that every probe gets the same files.
type Project struct {
	LeftOut workspace.Report

	// archive has no name, and so goes with this process.
	archive *os.File
	digest  string
}

// ReadProject copies the directory. The caller closes the Project.
func ReadProject(ctx context.Context, directory string, o workspace.Options) (*Project, error) {
	root, err := os.OpenRoot(directory)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	p := new(Project)
	if p.archive, err = hostfile.CreateTemp(os.TempDir(), "a13n-probe-"); err != nil {
		return nil, err
	}
	if err = os.Remove(p.archive.Name()); err == nil {
		p.LeftOut, err = workspace.Pack(ctx, p.archive, root, ".", o, nil)
	}
	if err == nil {
		err = p.sum(ctx)
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("copy %q: %w", directory, err), p.Close())
	}
	return p, nil
}

// Close frees the copy's room on the disk.
func (p *Project) Close() error { return p.archive.Close() }

func (p *Project) stream() io.Reader { return io.NewSectionReader(p.archive, 0, math.MaxInt64) }

// sum goes by neither times, order nor Git's own files, so that a new checkout can resume a run.
func (p *Project) sum(ctx context.Context) error {
	sums := map[string]string{}
	err := tartree.Read(ctx, p.stream(), func(header *tar.Header, content io.Reader) error {
		if header.Typeflag == tar.TypeDir || strings.Contains("/"+header.Name, "/.git/") {
			return nil
		}
		hash := sha256.New()
		_, err := io.Copy(hash, content)
		sums[header.Name] = fmt.Sprintf("%x %s", hash.Sum(nil), header.Linkname)
		return err
	})
	p.digest = fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", sums))) // fmt sorts a map
	return err
}

func (p *Project) send(ctx context.Context, session *client.Session) error {
	opened, err := session.ArchiveWrite(ctx, &eipv1.ArchiveWriteParams{Path: sandbox.Workspace})
	if err != nil {
		return err
	}
	stream := session.WriteStream(ctx, opened.GetStream())
	_, err = io.Copy(stream, p.stream())
	return cmp.Or(stream.Close(), err)
}
