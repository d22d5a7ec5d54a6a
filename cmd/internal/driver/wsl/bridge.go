package wsl

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"time"

	"a13n-sandbox/cmd/internal/child"
	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	// maxPreambleBytes is how much a login shell may print before the bridge starts.
	maxPreambleBytes = 1 << 20
	// cancelPatience is how long a bridge has to take back what it has begun.
	cancelPatience = time.Minute
)

// A bridge is a wsl.exe, in which the CLI for Linux serves one request.
type bridge struct {
	*guest.Relay
	in *bufio.Reader
	// sending orders a cancel with the other requests.
	sending sync.Mutex
	// data gets the bytes of an export or a log.
	data io.Writer
}

// openBridge returns once the bridge has greeted, and first installs the programs if the distribution lacks them.
// One that is detached can outlive this program. The caller closes it.
func openBridge(ctx context.Context, invoke func(programs) invocation, isDetached bool) (*bridge, error) {
	p, err := findPrograms()
	if err != nil {
		return nil, err
	}
	b, err := startBridge(ctx, invoke(p), isDetached)
	if failure, ok := errors.AsType[*exitError](err); !ok || failure.status != exitNotInstalled {
		return b, err
	}
	if err := p.install(ctx, invoke(p).distribution); err != nil {
		return nil, err
	}
	return startBridge(ctx, invoke(p), isDetached)
}

func startBridge(ctx context.Context, i invocation, isDetached bool) (*bridge, error) {
	line, err := i.line()
	if err != nil {
		return nil, err
	}
	relay, err := guest.StartRelay(func(ctx context.Context) *exec.Cmd {
		cmd := command(ctx, line)
		if isDetached {
			cmd.Dir = os.Getenv("SystemRoot") // Windows removes no directory that a program is in
			child.Detach(cmd)
		}
		return cmd
	})
	if err != nil {
		return nil, err
	}
	pipes := relay.Conn
	b := &bridge{Relay: relay, in: bufio.NewReader(pipes), data: io.Discard}
	relay.Conn = bufferedConn{pipes, b.in}

	ctx, cancel := context.WithTimeoutCause(ctx, startPatience, errSilent)
	defer cancel()
	stop := context.AfterFunc(ctx, func() { _ = pipes.Close() })
	preamble, hasGreeted := readGreeting(b.in)
	if !stop() || !hasGreeted {
		return nil, cmp.Or(context.Cause(ctx), b.explainEnd(preamble))
	}
	return b, nil
}

// readGreeting returns what came before it, or in its place.
func readGreeting(in *bufio.Reader) (preamble []byte, hasGreeted bool) {
	for len(preamble) < maxPreambleBytes && !hasGreeted {
		line, err := in.ReadSlice('\n')
		preamble, hasGreeted = bytes.CutSuffix(append(preamble, line...), []byte(greeting))
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			break
		}
	}
	return preamble, hasGreeted
}

// explainEnd closes a bridge that has printed something other than its next line.
func (b *bridge) explainEnd(printed []byte) error {
	status, said := b.Close()
	return parseFailure(status, printed, []byte(said))
}

// A bufferedConn reads through a Reader that may be ahead of it.
type bufferedConn struct {
	net.Conn
	in *bufio.Reader
}

func (c bufferedConn) Read(p []byte) (int, error) { return c.in.Read(p) }

// send has no error of its own: the answer that does not come tells why.
func (b *bridge) send(r request) {
	b.sending.Lock()
	defer b.sending.Unlock()
	_ = json.NewEncoder(b.Conn).Encode(r)
}

// ask passes events on to the Observer of ctx. If ctx ends, it still waits for the bridge to tidy up.
func (b *bridge) ask(ctx context.Context, r request) (result, error) {
	observer := sandbox.ObserverOf(ctx)
	r.WaitsAtSteps = observer.Step != nil
	b.send(r)
	answered := make(chan struct{})
	defer close(answered)
	defer context.AfterFunc(ctx, func() {
		b.send(request{Op: opCancel})
		select {
		case <-answered:
		case <-time.After(cancelPatience):
			_ = b.Conn.Close()
		}
	})()
	got, err := b.follow(ctx, meters{observer.Download, map[string]sandbox.Meter{}})
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return got, err
}

func (b *bridge) follow(ctx context.Context, downloads meters) (result, error) {
	for {
		var e event
		line, err := b.in.ReadBytes('\n')
		if err != nil || json.Unmarshal(line, &e) != nil {
			// As when WSL is shut down, and wsl.exe says so in the midst of the stream.
			rest, _ := io.ReadAll(io.LimitReader(b.in, maxPreambleBytes))
			return result{}, fmt.Errorf("the connection to the distribution is lost: %w", b.explainEnd(append(line, rest...)))
		}
		switch build := sandbox.ObserverOf(ctx).Build; {
		case e.Result != nil:
			return *e.Result, e.Result.Failure.err()
		case e.Step != "":
			sandbox.Step(ctx, e.Step)
			b.send(request{Op: opProceed})
		case e.Warning != "":
			sandbox.Warn(ctx, e.Warning)
		case e.Download != nil:
			downloads.show(*e.Download)
		case e.Build != nil && build != nil:
			_, _ = build.Write(e.Build) // only progress
		case e.Data != nil:
			if _, err := b.data.Write(e.Data); err != nil {
				return result{}, err
			}
		}
	}
}

// meters follow the downloads of one request.
type meters struct {
	// begin is nil if nobody watches.
	begin   func(image string, size int64) sandbox.Meter
	byImage map[string]sandbox.Meter
}

func (m meters) show(d download) {
	if m.begin == nil {
		return
	}
	if m.byImage[d.Image] == nil {
		m.byImage[d.Image] = m.begin(d.Image, d.Size)
	}
	if m.byImage[d.Image].Add(d.Added); d.IsFinished {
		m.byImage[d.Image].Finish(d.Failure.err())
		delete(m.byImage, d.Image)
	}
}
