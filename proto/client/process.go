package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"
	"sync"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	stdinChunkBytes = 256 << 10
	// outputWaitMs is how long the daemon may hold a read of a silent stream.
	outputWaitMs = 60_000
)

// Streams connect a command to the caller.
type Streams struct {
	// Stdin follows the request's initial_stdin. A Read that is still blocked
	// when the command ends is left behind, and what it returns is dropped.
	Stdin io.Reader
	// Stdout and Stderr may be the same writer, which gets one Write at a time.
	// Nil discards a stream.
	Stdout, Stderr io.Writer
}

// A Process is a command whose streams are being copied.
type Process struct {
	session *Session
	handle  string

	done chan struct{}
	// final and err are set before done is closed.
	final *eipv1.ProcessInfo
	err   error
}

// Run is [Session.Start] followed by [Process.Wait].
func (s *Session) Run(ctx context.Context, request *eipv1.CommandRequest, streams Streams) (*eipv1.ProcessInfo, error) {
	p, err := s.Start(ctx, request, streams)
	if err != nil {
		return nil, err
	}
	return p.Wait()
}

// Start starts a command and copies its streams as they come. The command is
// killed if ctx ends or a stream fails.
func (s *Session) Start(ctx context.Context, request *eipv1.CommandRequest, streams Streams) (*Process, error) {
	if streams.Stdin != nil {
		request = shallowCopy(request)
		request.KeepStdinOpen = true
	}
	started, err := s.ProcessStart(ctx, &eipv1.ProcessStartParams{Request: request})
	if err != nil {
		return nil, err
	}
	p := &Process{session: s, handle: started.GetProcess().GetHandle(), done: make(chan struct{})}
	go func() {
		defer close(p.done)
		output := started.GetProcess().GetOutput()
		p.final, p.err = p.attend(ctx, output, streams)
		p.release(ctx, output)
	}()
	return p, nil
}

// Handle returns the name of the process in EIP's process methods. It is
// released when the command has ended.
func (p *Process) Handle() string { return p.handle }

// Wait returns once the command has ended, its output has been written, and
// the daemon has forgotten both. However the command ended is no error: that
// is in the status, and the output's content_complete says whether any was lost.
func (p *Process) Wait() (*eipv1.ProcessInfo, error) {
	<-p.done
	return p.final, p.err
}

// Signal sends INTERRUPT or TERMINATE to the command's process group, or ends
// it with KILL. It does nothing to a command that has ended.
func (p *Process) Signal(ctx context.Context, signal eipv1.Signal_Enum) (err error) {
	if signal == eipv1.Signal_KILL {
		_, err = p.session.ProcessKill(ctx, &eipv1.ProcessKillParams{Handle: p.handle})
	} else {
		_, err = p.session.ProcessSignal(ctx, &eipv1.ProcessSignalParams{Handle: p.handle, Signal: signal})
	}
	if wire.TypeOf(err) == eipv1.ErrorType_NOT_FOUND_OR_DENIED {
		return nil // ended, and already released
	}
	return err
}

func (p *Process) attend(ctx context.Context, output *eipv1.ProcessOutput, streams Streams) (*eipv1.ProcessInfo, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	check := func(err error) {
		if err != nil {
			fail(err)
		}
	}
	if streams.Stdin != nil {
		go func() { check(p.feed(ctx, streams.Stdin)) }()
	}
	if sameWriter(streams.Stdout, streams.Stderr) {
		shared := &lockedWriter{w: streams.Stdout}
		streams.Stdout, streams.Stderr = shared, shared
	}
	var copying sync.WaitGroup
	if streams.Stdout != nil {
		copying.Go(func() { check(p.follow(ctx, output.GetStdout().GetReference(), streams.Stdout)) })
	}
	if streams.Stderr != nil {
		copying.Go(func() { check(p.follow(ctx, output.GetStderr().GetReference(), streams.Stderr)) })
	}

	ended, err := p.session.ProcessWait(ctx, &eipv1.ProcessWaitParams{Handle: p.handle, Condition: eipv1.WaitCondition_TREE_CLEANED})
	check(err)
	if err != nil {
		ctx, cancel := afterwards(ctx)
		defer cancel()
		_ = p.Signal(ctx, eipv1.Signal_KILL) // failing that, it ends with the Session
	}
	copying.Wait()
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	return ended.GetProcess(), nil
}

func (p *Process) follow(ctx context.Context, reference string, w io.Writer) error {
	params := &eipv1.OutputReadParams{Reference: reference, WaitMs: outputWaitMs}
	for {
		page, err := p.session.OutputRead(ctx, params)
		if err != nil {
			return err
		}
		if len(page.GetData()) > 0 {
			if _, err := w.Write(page.GetData()); err != nil {
				return err
			}
		}
		params.StartOffset = page.GetNextOffset()
		if info := page.GetOutput(); info.GetProducerComplete() && params.GetStartOffset() >= info.GetRetainedBytes() {
			return nil
		}
	}
}

// feed copies r to stdin, for as long as the command takes it.
func (p *Process) feed(ctx context.Context, r io.Reader) error {
	limits := p.session.route.limits
	// Half a request leaves room for base64 and the envelope.
	chunk := make([]byte, max(min(stdinChunkBytes, limits.GetMaxRequestBytes()/2), 1))
	for {
		n, err := r.Read(chunk)
		atEnd := errors.Is(err, io.EOF)
		switch {
		case err != nil && !atEnd:
			// Closing stdin instead would pass a part off as the whole.
			return fmt.Errorf("read the command's input: %w", err)
		case n > 0:
			var written *eipv1.ProcessWriteStdinResult
			written, err = p.session.ProcessWriteStdin(ctx, &eipv1.ProcessWriteStdinParams{
				// Without a timeout of its own, a write gives up on a command that is slow to read.
				Context: &eipv1.CallContext{TimeoutMs: limits.GetMaxOperationDurationMs()},
				Handle:  p.handle, Data: chunk[:n], CloseAfterWrite: atEnd,
			})
			atEnd = !written.GetStdinOpen()
		case atEnd:
			_, err = p.session.ProcessCloseStdin(ctx, &eipv1.ProcessCloseStdinParams{Handle: p.handle})
		}
		if kind := wire.TypeOf(err); kind == eipv1.ErrorType_CONFLICT || kind == eipv1.ErrorType_UNKNOWN_OUTCOME {
			return nil // the command closed its stdin, or ended
		}
		if err != nil || atEnd {
			return err
		}
	}
}

// release frees the command's records. What it cannot free, the daemon evicts in time.
func (p *Process) release(ctx context.Context, output *eipv1.ProcessOutput) {
	ctx, cancel := afterwards(ctx)
	defer cancel()
	_, _ = p.session.ProcessRelease(ctx, &eipv1.ProcessReleaseParams{Handle: p.handle})
	_, _ = p.session.OutputRelease(ctx, &eipv1.OutputReleaseParams{Reference: output.GetStdout().GetReference()})
	_, _ = p.session.OutputRelease(ctx, &eipv1.OutputReleaseParams{Reference: output.GetStderr().GetReference()})
}

func sameWriter(a, b io.Writer) bool {
	return a != nil && reflect.ValueOf(a).Comparable() && a == b
}

type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}
