package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"reflect"
	"slices"
	"sync"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/sharedfile"
	"a13n-sandbox/proto/wire"
)

// Streams connect a command to the caller.
type Streams struct {
	// Stdin follows the request's initial_stdin. A Read that is still blocked
	// when the command ends is left behind, and what it returns is dropped.
	Stdin io.Reader
	// Stdout and Stderr may be the same writer, which gets one Write at a time.
	// Nil discards a stream.
	Stdout, Stderr io.Writer
	// Gap is as in [Session.Follow]. A terminal, which does not wait long for a
	// writer that has stopped, should have one.
	Gap func(missing uint64)
}

// shared lets files among the streams go on working if another process makes them non-blocking.
func (s Streams) shared() Streams {
	if file, ok := s.Stdin.(*os.File); ok {
		s.Stdin = sharedfile.Of(file)
	}
	for _, w := range []*io.Writer{&s.Stdout, &s.Stderr} {
		if file, ok := (*w).(*os.File); ok {
			*w = sharedfile.Of(file)
		}
	}
	return s
}

// A Process is a command whose streams are being copied.
type Process struct {
	session  *Session
	handle   string
	terminal bool
	drain    bool
	// joined is true of a command that [Session.Join] was given, whose stdout is copied from offset.
	joined bool
	offset uint64

	done chan struct{}
	// final and err are set before done is closed.
	final *eipv1.ProcessInfo
	err   error
}

// Run is [Session.Start] followed by [Process.Wait], but the daemon need not keep output that has been copied.
func (s *Session) Run(ctx context.Context, request *eipv1.CommandRequest, streams Streams) (*eipv1.ProcessInfo, error) {
	p, err := s.start(ctx, request, streams, true)
	if err != nil {
		return nil, err
	}
	return p.Wait()
}

// Start starts a command and copies its streams as they come. The command is
// killed if ctx ends or a stream fails, but a terminal outlives a lost
// connection. With extensions the output has no ceiling: it is pushed, and a
// slow writer holds the command back.
func (s *Session) Start(ctx context.Context, request *eipv1.CommandRequest, streams Streams) (*Process, error) {
	return s.start(ctx, request, streams, false)
}

func (s *Session) start(ctx context.Context, request *eipv1.CommandRequest, streams Streams, drain bool) (*Process, error) {
	if request.GetTerminal() != nil && !s.route.dialect.Extensions {
		return nil, wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "a terminal needs a daemon with extensions, and a connection that asked for them")
	}
	request = proto.CloneOf(cmp.Or(request, new(eipv1.CommandRequest)))
	request.KeepStdinOpen = request.GetKeepStdinOpen() || streams.Stdin != nil
	request.KeepTail = s.route.dialect.Extensions
	started, err := s.ProcessStart(ctx, &eipv1.ProcessStartParams{Request: request})
	if err != nil {
		return nil, err
	}
	return s.adopt(ctx, &Process{terminal: request.GetTerminal() != nil, drain: drain}, started.GetProcess(), streams), nil
}

// AttachTerminal is [Session.Start] for a command that is already on a terminal,
// such as one whose connection was lost. It replays the output that is kept.
func (s *Session) AttachTerminal(ctx context.Context, handle string, streams Streams) (*Process, error) {
	listed, err := s.ProcessList(ctx, &eipv1.ProcessListParams{})
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(listed.GetProcesses(), func(p *eipv1.ProcessSummary) bool { return p.GetHandle() == handle && p.GetTerminal() }) {
		return nil, wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "the Session has no process %q on a terminal", handle)
	}
	found, err := s.ProcessInspect(ctx, &eipv1.ProcessInspectParams{Handle: handle})
	if err != nil {
		return nil, err
	}
	return s.adopt(ctx, &Process{terminal: true}, found.GetProcess(), streams), nil
}

// Join copies the streams of a command that [Session.ProcessStart] has started: its stdout from offset, and its
// stderr from the start. Unlike [Session.Start], it leaves the command running if ctx ends or a stream fails.
func (s *Session) Join(ctx context.Context, info *eipv1.ProcessInfo, offset uint64, streams Streams) *Process {
	return s.adopt(ctx, &Process{joined: true, offset: offset}, info, streams)
}

func (s *Session) adopt(ctx context.Context, p *Process, info *eipv1.ProcessInfo, streams Streams) *Process {
	if p.terminal {
		streams.Stderr = nil // there is nothing to follow
	}
	p.session, p.handle, p.done = s, info.GetHandle(), make(chan struct{})
	go func() {
		defer close(p.done)
		if p.final, p.err = p.attend(ctx, info.GetOutput(), streams); !p.outlives(p.err) {
			p.release(ctx, info.GetOutput())
		}
	}()
	return p
}

// outlives reports whether the command is to be left as it is after a failure.
func (p *Process) outlives(failure error) bool {
	return p.joined && failure != nil || p.terminal && errors.Is(failure, ErrDisconnected)
}

// Handle returns the name of the process in EIP's process methods. It is
// released when the command has ended.
func (p *Process) Handle() string { return p.handle }

// Wait returns once the command has ended, its output has been written, and
// the daemon has forgotten both. However the command ended is no error: that
// is in the status, as is output that was cut at a limit.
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

// Resize sets the size of the command's terminal. It does nothing to a command that has ended.
func (p *Process) Resize(ctx context.Context, size *eipv1.Terminal) error {
	_, err := p.session.TerminalResize(ctx, &eipv1.TerminalResizeParams{Handle: p.handle, Rows: size.GetRows(), Columns: size.GetColumns()})
	if kind := wire.TypeOf(err); kind == eipv1.ErrorType_NOT_FOUND_OR_DENIED || kind == eipv1.ErrorType_CONFLICT && p.terminal {
		return nil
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
	together := sameWriter(streams.Stdout, streams.Stderr)
	streams = streams.shared()
	if streams.Stdin != nil {
		go func() { check(p.feed(ctx, streams.Stdin)) }()
	}
	if together {
		shared := &lockedWriter{w: streams.Stdout}
		streams.Stdout, streams.Stderr = shared, shared
	}
	var copying sync.WaitGroup
	follow := func(output *eipv1.OutputInfo, offset uint64, w io.Writer) {
		if w != nil {
			f := &follower{session: p.session, reference: output.GetReference(), offset: offset, w: w, gap: streams.Gap, drain: p.drain}
			copying.Go(func() { check(f.run(ctx)) })
		}
	}
	follow(output.GetStdout(), p.offset, streams.Stdout)
	follow(output.GetStderr(), 0, streams.Stderr)

	ended, err := p.session.ProcessWait(ctx, &eipv1.ProcessWaitParams{Handle: p.handle, Condition: eipv1.WaitCondition_TREE_CLEANED})
	check(err)
	if err != nil && !p.outlives(context.Cause(ctx)) {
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
