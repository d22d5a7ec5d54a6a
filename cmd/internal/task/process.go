package task

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/screen"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// Files of a sandbox's Folder. Those in a directory do not pass to a fork.
const (
	settingsFile = "run.json"
	// Each of these directories has the two files of one Process.
	runDirectory, shellDirectory = "run/", "shell/"
	processFile, screenFile      = "process.json", "screen.json"

	format = 1
)

// ErrNoProcess is in the error for a sandbox that has no [Process].
var ErrNoProcess = errors.New("nothing that run started is left")

// A Process is the program that a [Task] has started. It belongs to the sandbox, and outlives every client.
type Process struct {
	processRecord
	// Info is from when it was started or found.
	Info *eipv1.ProcessInfo
	*sandbox.Connection

	folder    sandbox.Folder
	directory string
	// label is that of its last step.
	label string
}

type processRecord struct {
	Format int    `json:"format"`
	Handle string `json:"handle"`
	// Name is that of the agent or the program.
	Name    string `json:"name"`
	IsAgent bool   `json:"agent,omitempty"`
	// Arguments is a digest, since they may hold a secret.
	Arguments string `json:"arguments"`
	// Terminal is the size that it started with, or nil if it has pipes.
	Terminal *screen.Size `json:"terminal,omitempty"`
}

// FindProcess returns the one that was last started in a sandbox, until a client has seen it end. It fails with [ErrNoProcess].
func FindProcess(ctx context.Context, box *sandbox.Sandbox, connection *sandbox.Connection) (*Process, error) {
	return findProcess(ctx, box, connection, runDirectory)
}

func findProcess(ctx context.Context, box *sandbox.Sandbox, connection *sandbox.Connection, directory string) (*Process, error) {
	p := &Process{Connection: connection, folder: box.Folder(), directory: directory}
	none := fmt.Errorf("%w in the sandbox %q", ErrNoProcess, box.Name)
	// The record is not synced, since no process outlives the machine, so a crash can leave it damaged.
	if content, err := p.folder.Read(directory + processFile); err != nil {
		return nil, err
	} else if json.Unmarshal(content, &p.processRecord) != nil {
		return nil, none
	} else if p.Format != format {
		return nil, fmt.Errorf("what runs in the sandbox %q %w", box.Name, sandbox.ErrLaterFormat)
	}
	found, err := p.Session.ProcessInspect(ctx, &eipv1.ProcessInspectParams{Handle: p.Handle})
	if wire.TypeOf(err) == eipv1.ErrorType_NOT_FOUND_OR_DENIED {
		return nil, none
	} else if err != nil {
		return nil, err
	}
	p.Info, p.label = found.GetProcess(), sandbox.CommandLabel(p.Name)
	return p, nil
}

// OpenShell returns the shell that a sandbox keeps beside the program of its Task, and starts argv as that if none runs.
func OpenShell(ctx context.Context, box *sandbox.Sandbox, connection *sandbox.Connection, argv []string, size screen.Size, variables map[string]string) (*Process, error) {
	// Or two callers would start one each.
	release, err := box.Lock(ctx, "shell")
	if err != nil {
		return nil, err
	}
	defer release()
	if p, err := findProcess(ctx, box, connection, shellDirectory); err == nil && p.IsRunning() {
		return p, nil
	} else if err != nil && !errors.Is(err, ErrNoProcess) {
		return nil, err
	}
	request := client.Argv(argv[0], argv[1:]...)
	request.Environment = &eipv1.CommandEnvironment{Set: variables}
	p := &Process{Connection: connection, folder: box.Folder(), directory: shellDirectory, label: "shell"}
	p.processRecord = processRecord{Format: format, Name: p.label, Terminal: &size}
	return p, p.start(ctx, request, argv[0])
}

// start gives p its Info and Handle. A refusal by the daemon is a [*StartError].
func (p *Process) start(ctx context.Context, request *eipv1.CommandRequest, program string) error {
	request.KeepStdinOpen, request.KeepTail, request.KeepBackground = true, true, true
	if size := p.Terminal; size != nil {
		request.Terminal = &eipv1.Terminal{Rows: uint32(size.Rows), Columns: uint32(size.Columns)}
	}
	// Once it may have started, it must be recorded.
	ctx, cancel := sandbox.Regardless(ctx)
	defer cancel()
	started, err := p.Session.ProcessStart(ctx, &eipv1.ProcessStartParams{Request: request})
	if err != nil {
		return &StartError{programPath(request.GetCwd(), program), err}
	}
	p.Info, p.Handle = started.GetProcess(), started.GetProcess().GetHandle()
	if err := p.write(processFile, p.processRecord); err != nil {
		_, stopErr := p.Session.ProcessKill(ctx, &eipv1.ProcessKillParams{Handle: p.Handle})
		return errors.Join(err, stopErr)
	}
	return nil
}

// Resize sets the size of p's terminal. With redraw it first sets another, since a program redraws only after a change.
func (p *Process) Resize(ctx context.Context, size screen.Size, redraw bool) {
	tell := func(columns int) {
		// That the program has ended, or the connection, shows in its output.
		_, _ = p.Session.TerminalResize(ctx, &eipv1.TerminalResizeParams{Handle: p.Handle, Rows: uint32(size.Rows), Columns: uint32(columns)})
	}
	if redraw {
		const timeToNotice = 100 * time.Millisecond
		tell(size.Columns - 1)
		time.Sleep(timeToNotice)
	}
	tell(size.Columns)
}

// RecordEnd makes a step of the last changes of a program that has ended.
func (p *Process) RecordEnd(ctx context.Context) error { return p.EndStep(ctx, p.label) }

// IsRunning goes by Info.
func (p *Process) IsRunning() bool {
	phase := p.Info.GetStatus().GetPhase()
	return phase == eipv1.Phase_STARTING || phase == eipv1.Phase_RUNNING
}

// A keptScreen is a terminal as it was at one place in its output. The daemon keeps only the end of that, which may not have the modes.
type keptScreen struct {
	Format   int         `json:"format"`
	Handle   string      `json:"handle"`
	Offset   uint64      `json:"offset"`
	Size     screen.Size `json:"size"`
	Snapshot []byte      `json:"snapshot"`
}

// KeepScreen notes s, which has taken the output up to offset, for a later Replay.
func (p *Process) KeepScreen(s *screen.Screen, offset uint64) {
	// Without it, Replay starts further back.
	_ = p.write(screenFile, keptScreen{format, p.Handle, offset - min(offset, uint64(s.Unfinished())), s.Size(), s.Snapshot()})
}

// A Replay is a terminal as it is now.
type Replay struct {
	Screen *screen.Screen
	// Offset is where its output goes on.
	Offset uint64
	// HasGap says that some output was no longer kept.
	HasGap bool

	end uint64
}

// Replay works out what the terminal of p shows.
func (p *Process) Replay(ctx context.Context) (*Replay, error) {
	var kept keptScreen
	if content, _ := p.folder.Read(p.directory + screenFile); json.Unmarshal(content, &kept) != nil || kept.Format != format || kept.Handle != p.Handle {
		kept = keptScreen{Size: *p.Terminal}
	}
	output := p.Info.GetOutput().GetStdout()
	r := &Replay{Screen: screen.New(kept.Size), Offset: kept.Offset, end: output.GetRetainedBytes()}
	if r.Screen.Take(kept.Snapshot); r.Offset >= r.end {
		return r, nil
	}
	_, err := p.Session.Follow(ctx, (*replayWriter)(r), output.GetReference(), r.Offset, func(missing uint64) { r.Offset, r.HasGap = r.Offset+missing, true })
	if err != nil && !errors.Is(err, errCaughtUp) {
		return nil, err
	}
	return r, nil
}

var errCaughtUp = errors.New("the replay has caught up")

type replayWriter Replay

// Write takes nothing past the end, which may have a question that the program waits to have answered.
func (r *replayWriter) Write(output []byte) (int, error) {
	count := min(uint64(len(output)), r.end-min(r.end, r.Offset))
	r.Screen.Take(output[:count])
	if r.Offset += count; r.Offset >= r.end {
		return int(count), errCaughtUp
	}
	return len(output), nil
}

// write replaces a file in one step, and does not wait for the disk.
func (p *Process) write(name string, record any) error {
	content, err := json.Marshal(record)
	if err != nil {
		return err
	}
	path := p.folder.Path(p.directory + name)
	if err := hostfile.MkdirAll(filepath.Dir(path)); err != nil {
		return err
	}
	draft, err := os.CreateTemp(filepath.Dir(path), ".draft-")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.Write(content)
	if err := errors.Join(err, draft.Close()); err != nil {
		return err
	}
	return hostfile.Rename(draft.Name(), path)
}
