// Package worker is the process that does one Session's work. It starts with
// the daemon's rights, gives them up on the daemon's first message, and only
// then looks at any path or command.
package worker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"sync/atomic"

	"a13n-sandbox/session/internal/confine"
	"a13n-sandbox/session/internal/link"
	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/worker/internal/files"
	"a13n-sandbox/session/worker/internal/outline"
	"a13n-sandbox/session/worker/internal/overlay"
	"a13n-sandbox/session/worker/internal/ports"
	"a13n-sandbox/session/worker/internal/process"
	"a13n-sandbox/session/worker/internal/search"
)

// Requested reports whether the daemon started this process, with these
// arguments, to be a worker.
func Requested(args []string) bool { return len(args) == 1 && args[0] == link.WorkerArgument }

// Run serves the daemon until the link closes, and then kills every descendant that it has the rights to.
func Run() error {
	// The daemon is trusted, and has its own limits.
	l, err := link.New(os.NewFile(link.WorkerDescriptor, "link"), link.Limits{MessageBytes: math.MaxUint32, Calls: math.MaxInt})
	if err != nil {
		return fmt.Errorf("%s is for the daemon's own use: %w", link.WorkerArgument, err)
	}
	w := &worker{link: l}
	setUp := link.Handlers{}
	link.HandleWithFile(setUp, w.setUp)
	l.SetHandlers(setUp)
	err = l.Serve()

	// After an orderly shutdown there is nothing left to clean up. This is for a daemon that died.
	if s := w.services.Load(); s != nil {
		err = errors.Join(err, s.processes.Close())
		l.Wait()
		s.stages.discardAll()
		s.streams.abortAll()
	}
	return err
}

type worker struct {
	link     *link.Link
	services atomic.Pointer[services] // nil until set up
}

func (w *worker) setUp(_ context.Context, setup *linkpb.Setup, spool *os.File) (*linkpb.Ready, error) {
	entered, err := becomeSession(setup)
	if err != nil {
		return nil, setUpFailure(err)
	}
	dir := setup.GetWorkingDirectory()
	if !setup.GetDirectoryIsResolved() {
		if dir, err = resolveDirectory(dir); err != nil {
			return nil, err
		}
	}
	processes, err := process.New(setup, dir, spool, entered.rank, daemon{w.link})
	if err != nil {
		return nil, err
	}
	limits := setup.GetLimits()
	s := &services{
		processes: processes,
		listener:  entered.Listener,
		sockets:   make(chan *os.File, len(entered.Sockets)),
		files:     files.New(files.Options{ResponseBytes: limits.GetResponseBytes(), FileBytes: limits.GetFileBytes(), Granted: writableGrants(setup.GetJail())}),
		search:    search.New(search.Options{ResponseBytes: limits.GetResponseBytes()}),
	}
	s.outline = outline.New(s.files, outline.Options{ResponseBytes: limits.GetResponseBytes()})
	s.stages = newStages(s.files)
	for _, layer := range entered.Layers {
		s.layers = append(s.layers, overlay.Layer(layer))
	}
	for _, socket := range entered.Sockets {
		s.sockets <- socket
	}
	close(s.sockets)
	w.services.Store(s)
	w.link.SetHandlers(s.handlers())
	return &linkpb.Ready{WorkingDirectory: dir, GatewaySockets: uint32(len(entered.Sockets)), HasListener: entered.Listener != nil}, nil
}

type services struct {
	processes *process.Service
	files     *files.Service
	search    *search.Service
	outline   *outline.Service
	stages    *stages
	streams   streams
	arrivals  ports.Arrivals
	layers    []overlay.Layer
	// sockets are the gateway's, until the daemon has taken them.
	sockets chan *os.File
	// listener is the seccomp filter's, until the daemon has taken it.
	listener *os.File
}

func (s *services) handlers() link.Handlers {
	h := link.Handlers{}
	link.Handle(h, s.takeSocket)
	link.HandleBrief(h, s.takeListener)
	link.Handle(h, openHandle)
	link.Handle(h, s.shutDown)

	link.HandleBrief(h, s.files.Stat)
	link.Handle(h, s.files.ReadText)
	link.Handle(h, s.files.WriteText)
	link.Handle(h, s.files.PatchText)
	link.Handle(h, s.files.Mkdir)
	link.Handle(h, s.files.Copy)
	link.Handle(h, s.files.Move)
	link.Handle(h, s.files.Remove)

	link.Handle(h, s.search.List)
	link.Handle(h, s.search.Find)
	link.Handle(h, s.search.Search)
	link.Handle(h, s.search.ListDirectories)

	link.Handle(h, s.outline.Tree)
	link.Handle(h, s.outline.DiscoverDocuments)

	link.Handle(h, openSource)
	link.Handle(h, s.stages.open)
	link.Handle(h, s.stages.commit)
	link.Handle(h, s.stages.discard)

	link.HandleBrief(h, s.processes.Exec)
	link.HandleBrief(h, s.processes.Start)
	link.HandleBrief(h, s.processes.Inspect)
	link.HandleBrief(h, s.processes.Wait)
	link.HandleBrief(h, s.processes.WriteStdin)
	link.HandleBrief(h, s.processes.CloseStdin)
	link.Handle(h, s.processes.Signal)
	link.Handle(h, s.processes.Kill)
	link.HandleBrief(h, s.processes.Release)
	link.HandleBrief(h, s.processes.ReadOutput)
	link.HandleBrief(h, s.processes.ReleaseOutput)
	link.Handle(h, s.processes.Reclaim)
	link.Handle(h, s.processes.FixVariables)

	link.Handle(h, ports.Inspect)
	link.Handle(h, ports.Wait)

	link.Handle(h, s.search.Details)
	link.Handle(h, s.processes.Usage)
	link.HandleBrief(h, s.processes.List)
	link.HandleBrief(h, s.processes.Resize)
	link.Handle(h, s.followOutput)
	link.Handle(h, s.drainOutput)
	link.Handle(h, s.openInput)
	link.Handle(h, connectPort)
	link.Handle(h, dialPort)
	link.Handle(h, s.listen)
	link.Handle(h, s.accept)
	link.Handle(h, s.files.SetAttributes)
	link.Handle(h, s.files.Link)
	link.Handle(h, s.readArchive)
	link.Handle(h, s.writeArchive)
	link.Handle(h, s.exportOverlays)
	link.Handle(h, s.importOverlays)
	link.Handle(h, s.openWatch)
	link.Handle(h, s.streams.finish)
	return h
}

func (s *services) shutDown(context.Context, *linkpb.Shutdown) (*linkpb.Done, error) {
	return new(linkpb.Done), s.processes.Close()
}

func (s *services) takeSocket(context.Context, *linkpb.TakeSocket) (*link.WithFile, error) {
	socket, ok := <-s.sockets
	if !ok {
		return nil, errors.New("the gateway has all of its sockets")
	}
	return &link.WithFile{Message: new(linkpb.Done), File: socket}, nil
}

func (s *services) takeListener(context.Context, *linkpb.TakeListener) (*link.WithFile, error) {
	return &link.WithFile{Message: new(linkpb.Done), File: s.listener}, nil
}

func openHandle(_ context.Context, request *linkpb.OpenHandle) (*link.WithFile, error) {
	handle, err := confine.OpenHandle(request.GetPath())
	if err != nil {
		return nil, err
	}
	return &link.WithFile{Message: new(linkpb.Done), File: handle}, nil
}

func writableGrants(jail *linkpb.Jail) (paths []string) {
	for _, mount := range jail.GetMounts() {
		if mount.GetRequested() && !mount.GetReadOnly() {
			paths = append(paths, mount.GetTarget())
		}
	}
	return paths
}
