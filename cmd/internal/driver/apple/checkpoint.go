package apple

import (
	"archive/tar"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
)

func (p *place) Checkpoints(context.Context) (checkpoints []sandbox.Checkpoint, _ error) {
	now, _ := p.folder.read() // another command may have made one, and a record that has gone has none
	for _, c := range now.Checkpoints {
		checkpoints = append(checkpoints, c.Checkpoint)
	}
	return checkpoints, nil
}

// Checkpoint keeps an export, since the program has no commit. Of a machine that runs, that is a snapshot of its disk.
func (p *place) Checkpoint(ctx context.Context, tag string) (sandbox.Checkpoint, error) {
	made, err := p.saveTo(ctx, p.folder, tag)
	if err == nil {
		next := p.record
		next.Checkpoints = append(next.Checkpoints, made)
		if err = p.folder.write(next); err == nil {
			p.record = next
			return made.Checkpoint, nil
		}
	}
	ctx, cancel := sandbox.Regardless(ctx)
	defer cancel()
	return sandbox.Checkpoint{}, errors.Join(err, p.folder.tidy(ctx, p.program))
}

// saveTo makes a checkpoint's file, which is a leftover until a record names it.
func (p *place) saveTo(ctx context.Context, f folder, tag string) (checkpoint, error) {
	made := checkpoint{sandbox.Checkpoint{Tag: tag, Created: time.Now().UTC()}, newWord(), p.Machine.Root}
	err := writeFile(f.Path(made.file()), func(to io.Writer) error { return p.Export(ctx, to) })
	sandbox.Step(ctx, "exported")
	return made, err
}

// writeFile returns once the disk has a new file.
func writeFile(path string, write func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if err = write(file); err == nil {
		err = file.Sync()
	}
	return cmp.Or(err, file.Close())
}

func (p *place) Former(ctx context.Context) (sandbox.Former, error) {
	if p.FormerKind == sandbox.NoFormer {
		return sandbox.NoFormer, nil
	}
	if c, err := p.program.describe(ctx, p.record.Former.Word.container(p.folder.name)); err != nil || c.state == absent {
		return sandbox.NoFormer, err
	}
	return p.FormerKind, nil
}

// Export leaves out the daemon's own directories.
func (p *place) Export(ctx context.Context, to io.Writer) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reader, writer := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		writer.CloseWithError(explain(p.program.Pipe(ctx, nil, writer, "export", p.container())))
	}()
	err := copyWithout(to, reader, p.Machine.Word.boot())
	cancel()
	_ = reader.Close() // never fails
	<-ended
	return err
}

// copyWithout copies a tar stream but for the paths that start with prefix. It writes no end unless from ends well.
func copyWithout(to io.Writer, from io.Reader, prefix string) error {
	source, copied := tar.NewReader(from), tar.NewWriter(to)
	for count := 0; ; count++ {
		header, err := source.Next()
		if errors.Is(err, io.EOF) {
			if _, err := io.Copy(io.Discard, from); err != nil || count == 0 {
				return cmp.Or(err, errors.New("container export printed nothing"))
			}
			return copied.Close()
		} else if err != nil {
			return err
		} else if strings.HasPrefix(path.Join("/", header.Name), prefix) {
			continue
		}
		if header.Format = tar.FormatPAX; header.Typeflag == tar.TypeGNUSparse {
			header.Typeflag = tar.TypeReg
		}
		if err := copied.WriteHeader(header); err != nil {
			return fmt.Errorf("export %q: %w", header.Name, err)
		} else if _, err := io.Copy(copied, source); err != nil {
			return err
		}
	}
}
