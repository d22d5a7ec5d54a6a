package copying

import (
	"cmp"
	"context"
	"errors"
	"io"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Stream is Run for a job whose end on this machine is a tar stream: in for one that is Inward, and else out.
func (j *Job) Stream(ctx context.Context, session *client.Session, in io.Reader, out io.Writer) error {
	if len(j.Sources) != 1 {
		return errors.New("a tar stream is a copy of one source")
	}
	remote := remoteSide{session}
	if !j.Inward {
		opened, err := session.ArchiveRead(ctx, &eipv1.ArchiveReadParams{Path: remote.resolve(j.Sources[0])})
		if err != nil {
			return err
		}
		stream := session.ReadStream(ctx, opened.GetStream())
		_, err = io.Copy(out, stream)
		return cmp.Or(err, stream.Close())
	}
	opened, err := session.ArchiveWrite(ctx, &eipv1.ArchiveWriteParams{Path: remote.resolve(j.Destination)})
	if err != nil {
		return err
	}
	stream := session.WriteStream(ctx, opened.GetStream())
	// Apart, since nothing can end a read of stdin.
	copied := make(chan error, 1)
	go func() {
		_, err := io.Copy(stream, in)
		copied <- err
	}()
	select {
	case err = <-copied:
	case <-ctx.Done():
	}
	return cmp.Or(stream.Close(), err)
}
