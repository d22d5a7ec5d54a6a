package session

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"a13n-sandbox/egress"
	"a13n-sandbox/egress/gatewaypb"
	"a13n-sandbox/session/internal/confine"
	"a13n-sandbox/session/internal/link"
)

const (
	// What a gateway can make the daemon hold: one message, its calls in flight, and the start of its stderr.
	maxGatewayMessage = 16 << 10
	maxGatewayCalls   = 256
	maxGatewayStderr  = 16 << 10
	// maxGatewayProcessors bounds the threads that a gateway sets aside.
	maxGatewayProcessors = 4
)

// A gatewayProcess is the daemon's hold on one. Nothing that it says is trusted. Closing its link kills it.
type gatewayProcess struct {
	link *link.Link
	// gone is closed when it has been reaped, and its last call has been served.
	gone chan struct{}
	// Valid once it is gone:
	failure error
	stderr  string
}

// launch starts a process that lasts until ctx ends, at the latest.
func (gs *gateways) launch(ctx context.Context, sockets *egress.Sockets, reports *gatewayReports) (*gatewayProcess, error) {
	ours, theirs, err := link.Pair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	l, err := link.New(ours, link.Limits{MessageBytes: maxGatewayMessage, Calls: maxGatewayCalls})
	if err != nil {
		return nil, err
	}
	process, stderr, err := gs.spawn(theirs, sockets)
	if err != nil {
		l.Close()
		return nil, err
	}
	p := &gatewayProcess{link: l, gone: make(chan struct{})}
	go func() {
		defer close(p.gone)
		defer unix.Close(stderr)
		defer context.AfterFunc(ctx, l.Close)()
		p.failure = errors.Join(reports.serve(l), process.kill())
		l.Wait()
		text := make([]byte, maxGatewayStderr)
		n, _ := unix.Read(stderr, text)
		p.stderr = string(text[:max(n, 0)])
	}()
	return p, nil
}

// spawn gives the child a pipe as its standard streams, since the daemon's stderr may be a terminal or a log.
// The caller closes the end that is returned. Neither end blocks, so what overflows the pipe is lost.
func (gs *gateways) spawn(linkEnd *os.File, sockets *egress.Sockets) (started *child, stderr int, err error) {
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, -1, os.NewSyscallError("pipe2", err)
	}
	defer unix.Close(pipe[1])
	out := uintptr(pipe[1])
	attr := &syscall.ProcAttr{
		// To follow a limit on CPU, the runtime would keep files of its cgroup open.
		Env:   []string{fmt.Sprint("GOMAXPROCS=", min(runtime.GOMAXPROCS(0), maxGatewayProcessors)), "GODEBUG=containermaxprocs=0,updatemaxprocs=0"},
		Files: append([]uintptr{0: out, 1: out, 2: out, link.WorkerDescriptor: linkEnd.Fd()}, sockets.Descriptors()...),
		// A group of its own keeps Ctrl-C from it. With setsid the kernel would also schedule it apart, which slows a download by a tenth.
		Sys: &syscall.SysProcAttr{Setpgid: true},
	}
	confine.PrepareGateway(attr.Sys)
	program := ownProgram
	if gs.program != nil {
		program, attr.Files[0], err = "/proc/self/fd/0", gs.program.file.Fd(), gs.program.fill()
	}
	if err == nil {
		started, err = spawn(gs.reaper, program, link.GatewayArgument, attr)
	}
	if err != nil {
		return nil, -1, errors.Join(err, unix.Close(pipe[0]))
	}
	return started, pipe[0], nil
}

// demand makes a call, and kills the process if that fails. After an error the process is gone.
func (p *gatewayProcess) demand(request proto.Message) error {
	ctx, cancel := context.WithTimeout(context.Background(), workerPatience)
	defer cancel()
	err := p.link.Call(ctx, request, new(gatewaypb.Done))
	if err != nil {
		p.link.Close()
		<-p.gone
	}
	return err
}
