package guest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/connect"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	// endRetention is how long a command's end can still be asked for, once a client has been told of it.
	endRetention = 30 * time.Second
	// briefCommand is how long output waits for its command's end, which brings it along and so spares six calls to the daemon.
	briefCommand = 15 * time.Millisecond
	// longestNote is EIP's bound on what the daemon keeps with a command.
	longestNote = 2048
)

type config struct {
	Cmd  string            `json:"cmd"`
	Args []string          `json:"args"`
	Envs map[string]string `json:"envs"`
	Cwd  string            `json:"cwd,omitempty"`
}

type terminal struct {
	Size struct {
		Cols uint32 `json:"cols"`
		Rows uint32 `json:"rows"`
	} `json:"size"`
}

func (t *terminal) size() *eipv1.Terminal {
	if t == nil {
		return nil
	}
	return &eipv1.Terminal{Rows: cmp.Or(t.Size.Rows, 24), Columns: cmp.Or(t.Size.Cols, 80)}
}

// A process is a command that a client has started. Its JSON is both its row in a list, and the daemon's note of it, which outlasts this server.
type process struct {
	Config config `json:"config"`
	PID    uint32 `json:"pid,omitzero"`
	Tag    string `json:"tag,omitempty"`

	session    *client.Session
	handle     string
	onTerminal bool
}

// note leaves out what does not fit.
func (p process) note() string {
	for _, shorten := range []func(){func() {}, func() { p.Config.Envs = nil }, func() { p.Config.Args = nil }, func() { p = process{} }} {
		shorten()
		if text, err := json.Marshal(p); err == nil && len(text) <= longestNote {
			return string(text)
		}
	}
	return ""
}

type selector struct {
	PID uint32 `json:"pid"`
	Tag string `json:"tag"`
}

type processRequest struct {
	Process selector `json:"process"`
}

type processEvent struct {
	Event event `json:"event"`
}

type event struct {
	Start     *started       `json:"start,omitzero"`
	Data      *data          `json:"data,omitzero"`
	End       *ended         `json:"end,omitzero"`
	Keepalive *connect.Empty `json:"keepalive,omitzero"`
}

type started struct {
	PID uint32 `json:"pid"`
}

type data struct {
	Stdout []byte `json:"stdout,omitzero"`
	Stderr []byte `json:"stderr,omitzero"`
	PTY    []byte `json:"pty,omitzero"`
}

type ended struct {
	ExitCode int32  `json:"exitCode"`
	Exited   bool   `json:"exited"`
	Status   string `json:"status"`
	Error    string `json:"error,omitempty"`
}

type startRequest struct {
	Process config    `json:"process"`
	PTY     *terminal `json:"pty"`
	Tag     string    `json:"tag"`
	Stdin   *bool     `json:"stdin"`
}

func (c *call) listVariables() error {
	connect.Reply(c.w, http.StatusOK, c.defaults.Environment(c.id))
	return nil
}

func (c *call) start(asked *startRequest, stream *connect.Stream[processEvent]) (err error) {
	c.target = asked.Process.Cmd
	p := &process{Config: asked.Process, Tag: asked.Tag, session: c.session, onTerminal: asked.PTY != nil}
	request := client.Argv(asked.Process.Cmd, asked.Process.Args...)
	request.Terminal, request.KeepTail, request.KeepBackground, request.Note = asked.PTY.size(), true, true, p.note()
	request.KeepStdinOpen = asked.Stdin == nil || *asked.Stdin
	request.Environment = &eipv1.CommandEnvironment{Set: c.defaults.Environment(c.id)}
	maps.Copy(request.GetEnvironment().GetSet(), asked.Process.Envs)
	if timeout := connect.Timeout(c.r); timeout > 0 {
		request.Limits = &eipv1.CommandLimits{WallTimeMs: new(uint64(timeout.Milliseconds()))}
	}
	if request.Cwd, err = c.resolve(asked.Process.Cwd); err != nil {
		return err
	}
	answer, err := c.session.ProcessStart(c.ctx(), &eipv1.ProcessStartParams{Request: request})
	if kind := wire.TypeOf(err); kind == eipv1.ErrorType_NOT_FOUND_OR_DENIED || kind == eipv1.ErrorType_DENIED {
		return connect.Errorf(connect.InvalidArgument, "%s", wire.AsError(err).GetMessage()) // to a client, not_found would mean the sandbox
	} else if err != nil {
		return err
	}
	p.PID, p.handle = answer.GetProcess().GetPid(), answer.GetProcess().GetHandle()
	return c.follow(c.remember(p), answer.GetProcess(), false, stream)
}

// join sends what the command prints from now on.
func (c *call) join(asked *processRequest, stream *connect.Stream[processEvent]) error {
	p, err := c.find(asked.Process)
	if err != nil {
		return err
	}
	inspected, err := p.session.ProcessInspect(c.ctx(), &eipv1.ProcessInspectParams{Handle: p.handle})
	if err != nil {
		return err
	}
	return c.follow(p, inspected.GetProcess(), true, stream)
}

type writerFunc func([]byte) error

func (w writerFunc) Write(p []byte) (int, error) { return len(p), w(p) }

// follow leaves the command running if the client goes.
func (c *call) follow(p *process, info *eipv1.ProcessInfo, fromNow bool, stream *connect.Stream[processEvent]) error {
	c.finishReading()
	if err := stream.Send(processEvent{event{Start: &started{p.PID}}}); err != nil {
		return err
	}
	defer stream.KeepAlive(c.r, processEvent{event{Keepalive: new(connect.Empty)}})()
	ctx, abandon := context.WithCancelCause(c.ctx())
	defer abandon(nil)
	var (
		working sync.WaitGroup
		// final is valid once over is closed.
		final *eipv1.ProcessInfo
		over  = make(chan struct{})
	)
	working.Go(func() {
		defer close(over)
		waited, err := p.session.ProcessWait(ctx, &eipv1.ProcessWaitParams{Handle: p.handle, Condition: eipv1.WaitCondition_TREE_CLEANED})
		if final = waited.GetProcess(); err != nil {
			abandon(err)
		}
	})
	output := info.GetOutput()
	if !p.onTerminal && !fromNow {
		select {
		case <-over:
			output = cmp.Or(final.GetOutput(), output)
		case <-time.After(briefCommand):
		}
	}
	copyOut := func(output *eipv1.OutputInfo, wrap func([]byte) *data) {
		var offset uint64
		if text := output.GetPreview(); fromNow {
			offset = output.GetRetainedBytes()
		} else if output.GetContentComplete() && uint64(len(text)) == output.GetProducedBytes() {
			if len(text) > 0 {
				_ = stream.Send(processEvent{event{Data: wrap(text)}}) // the end fails too
			}
			return
		}
		// Only a terminal goes on without its reader, and a gap in its output is one in its screen.
		var gap func(uint64)
		if p.onTerminal || fromNow {
			gap = func(uint64) {}
		}
		send := writerFunc(func(chunk []byte) error { return stream.Send(processEvent{event{Data: wrap(chunk)}}) })
		working.Go(func() {
			if _, err := p.session.Follow(ctx, send, output.GetReference(), offset, gap); err != nil {
				abandon(err)
			}
		})
	}
	if p.onTerminal {
		copyOut(output.GetStdout(), func(chunk []byte) *data { return &data{PTY: chunk} })
	} else {
		copyOut(output.GetStdout(), func(chunk []byte) *data { return &data{Stdout: chunk} })
		copyOut(output.GetStderr(), func(chunk []byte) *data { return &data{Stderr: chunk} })
	}
	if working.Wait(); ctx.Err() != nil {
		return context.Cause(ctx)
	}
	// c would keep the request in memory, and output its previews.
	guest, stdout, stderr := c.Guest, output.GetStdout().GetReference(), output.GetStderr().GetReference()
	time.AfterFunc(endRetention, func() { guest.release(p, stdout, stderr) })
	status := final.GetStatus()
	if status.GetTerminationReason() == eipv1.TerminationReason_TIMEOUT {
		return connect.Errorf(connect.DeadlineExceeded, "the command was ended at its timeout")
	}
	return stream.SendWithEnd(processEvent{event{End: endOf(status)}})
}

func endOf(status *eipv1.ProcessStatus) *ended {
	if status.GetTerminationReason() != eipv1.TerminationReason_EXIT {
		words := "signal: " + syscall.Signal(cmp.Or(status.GetSignalNumber(), uint32(syscall.SIGKILL))).String()
		return &ended{ExitCode: -1, Status: words, Error: words}
	}
	end := &ended{ExitCode: status.GetExitCode(), Exited: true, Status: fmt.Sprint("exit status ", status.GetExitCode())}
	if end.ExitCode != 0 {
		end.Error = end.Status
	}
	return end
}

// maxRemembered commands are found without asking the daemon.
const maxRemembered = 1024

// remember returns what it keeps of p, which has none of its request's text.
func (g *Guest) remember(p *process) *process {
	p = &process{PID: p.PID, session: p.session, handle: p.handle, onTerminal: p.onTerminal}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.processes) >= maxRemembered {
		clear(g.processes)
	}
	g.processes[p.PID] = p
	return p
}

// release frees an ended command's records. What it cannot free, the daemon evicts in time.
func (g *Guest) release(p *process, outputs ...string) {
	g.mu.Lock()
	if known := g.processes[p.PID]; known != nil && known.handle == p.handle {
		delete(g.processes, p.PID)
	}
	g.mu.Unlock()
	ctx := g.link.Context
	_, _ = p.session.ProcessRelease(ctx, &eipv1.ProcessReleaseParams{Handle: p.handle})
	for _, reference := range outputs {
		_, _ = p.session.OutputRelease(ctx, &eipv1.OutputReleaseParams{Reference: reference})
	}
}

// held asks the daemon for the commands of all accounts, latest last for each.
func (c *call) held() (running, over []*process, _ error) {
	for _, session := range c.link.Sessions(c.ctx()) {
		listed, err := session.ProcessList(c.ctx(), new(eipv1.ProcessListParams))
		if err != nil {
			return nil, nil, err
		}
		for _, summary := range listed.GetProcesses() {
			if err := c.charge(summary.GetNote()); err != nil {
				return nil, nil, err
			}
			p := &process{session: session, handle: summary.GetHandle(), onTerminal: summary.GetTerminal()}
			isOurs := json.Unmarshal([]byte(summary.GetNote()), p) == nil
			if p.PID = summary.GetPid(); summary.GetStatus().GetEndedAt() != nil {
				over = append(over, p)
			} else if isOurs {
				running = append(running, p)
			}
		}
	}
	return running, over, nil
}

func (c *call) find(which selector) (*process, error) {
	c.target = cmp.Or(which.Tag, fmt.Sprint("pid ", which.PID))
	c.mu.Lock()
	p := c.processes[which.PID]
	c.mu.Unlock()
	if p != nil {
		return p, nil
	}
	running, over, err := c.held()
	if err != nil {
		return nil, err
	}
	for _, p := range slices.Backward(append(over, running...)) {
		if p.PID == which.PID || which.Tag != "" && p.Tag == which.Tag {
			return c.remember(p), nil
		}
	}
	return nil, errNoProcess(which)
}

func errNoProcess(which selector) error {
	if which.Tag != "" {
		return connect.Errorf(connect.NotFound, "process with tag %.128q not found", which.Tag)
	}
	return connect.Errorf(connect.NotFound, "process with pid %d not found", which.PID)
}

type processList struct {
	Processes []*process `json:"processes"`
}

func (c *call) listProcesses(*connect.Empty) (processList, error) {
	running, _, err := c.held()
	return processList{running}, err
}
