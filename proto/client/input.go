package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const stdinChunkBytes = 256 << 10

// feed copies r to stdin, for as long as the command takes it.
func (p *Process) feed(ctx context.Context, r io.Reader) error {
	source := bufio.NewReader(inputReader{r})
	// Most commands get no input, and so cost no stream.
	_, err := source.Peek(1)
	if err == nil {
		err = p.write(ctx, source)
	}
	if err == nil || errors.Is(err, io.EOF) {
		_, err = p.session.ProcessCloseStdin(ctx, &eipv1.ProcessCloseStdinParams{Context: p.session.unhurried(), Handle: p.handle})
	}
	if kind := wire.TypeOf(err); kind == eipv1.ErrorType_CONFLICT || kind == eipv1.ErrorType_UNKNOWN_OUTCOME {
		return nil // the command closed its stdin, or ended
	}
	return err // without closing stdin, which would pass a part off as the whole
}

func (p *Process) write(ctx context.Context, r io.Reader) error {
	if !p.session.route.dialect.Extensions {
		return p.writeByCalls(ctx, r)
	}
	opened, err := p.session.ProcessOpenInput(ctx, &eipv1.ProcessOpenInputParams{Handle: p.handle})
	if wire.TypeOf(err) == eipv1.ErrorType_BUSY {
		return p.writeByCalls(ctx, r)
	} else if err != nil {
		return err
	}
	// Through a pipe, so that the stream is freed although a Read of r stays blocked.
	return p.session.sendFrom(ctx, opened.GetStream(), func(w io.Writer) error {
		_, err := io.Copy(w, r)
		return err
	})
}

func (p *Process) writeByCalls(ctx context.Context, r io.Reader) error {
	// Half a request leaves room for base64 and the envelope.
	chunk := make([]byte, max(min(stdinChunkBytes, p.session.route.limits.GetMaxRequestBytes()/2), 1))
	for {
		n, err := r.Read(chunk)
		if n > 0 {
			params := &eipv1.ProcessWriteStdinParams{Context: p.session.unhurried(), Handle: p.handle, Data: chunk[:n]}
			if written, err := p.session.ProcessWriteStdin(ctx, params); !written.GetStdinOpen() {
				return err
			}
		}
		if err != nil {
			return err
		}
	}
}

// An inputReader says whose errors it returns.
type inputReader struct{ io.Reader }

func (r inputReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = fmt.Errorf("read the command's input: %w", err)
	}
	return n, err
}
