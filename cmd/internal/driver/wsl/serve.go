package wsl

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/sandbox"
)

// An Inner is the driver that keeps the sandboxes in a distribution. Its Places and Drafts
// have a method Address, and each Place is a [sandbox.Auditor] that keeps its log.
type Inner interface {
	sandbox.Driver
	// Connect returns a connection on which the daemon at an address speaks gRPC.
	Connect(ctx context.Context, address string) (net.Conn, error)
	// Await returns once that daemon has ended.
	Await(address string) error
}

// A server is the end of a bridge that runs in the distribution.
type server struct {
	inner Inner
	in    *bufio.Reader
	out   struct {
		sync.Mutex
		*os.File
	}
	// proceed has the answer to a step, and next the request that ends a Draft.
	proceed, next chan request
}

// Serve is [BridgeCommand]. The program must end when it returns, since work may be under way.
func Serve(ctx context.Context, stdin, stdout *os.File, open func(Setup) Inner) error {
	s := &server{in: bufio.NewReader(stdin), proceed: make(chan request), next: make(chan request, 1)}
	s.out.File = stdout
	if _, err := io.WriteString(stdout, greeting); err != nil {
		return err
	}
	first, err := s.read()
	if err != nil {
		return err
	}
	for _, variable := range first.Variables {
		name, value, _ := strings.Cut(variable, "=")
		err = cmp.Or(err, os.Setenv(name, value))
	}
	table, unread := os.ReadFile("/proc/self/mountinfo")
	if err = cmp.Or(err, unread); err != nil {
		return err
	}
	first.Setup.Hidden = windowsPaths(string(table))
	s.inner = open(first.Setup)

	switch first.Op {
	case opDial:
		return s.relay(ctx, first.Record.Address)
	case opLocal:
		return s.runLocal(stdin, first.Local)
	case opHold:
		s.answer(result{}, nil)
		return s.inner.Await(first.Record.Address)
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go s.work(ctx, first)
	for {
		switch r, err := s.read(); {
		case err != nil:
			return nil //nolint:nilerr // Windows has its answer, or no longer wants it
		case r.Op == opCancel:
			cancel()
		case r.Op == opProceed:
			s.proceed <- r
		default:
			s.next <- r
		}
	}
}

func (s *server) read() (r request, _ error) {
	line, err := s.in.ReadBytes('\n')
	if err == nil {
		err = json.Unmarshal(line, &r)
	}
	return r, err
}

// emit has no error: the input ends too.
func (s *server) emit(e event) {
	s.out.Lock()
	defer s.out.Unlock()
	_ = json.NewEncoder(s.out.File).Encode(e)
}

func (s *server) answer(r result, err error) {
	r.Failure = failureOf(err)
	s.emit(event{Result: &r})
}

// relay returns when either end hangs up.
func (s *server) relay(ctx context.Context, address string) error {
	conn, err := s.inner.Connect(ctx, address)
	if s.answer(result{}, err); err != nil {
		return nil //nolint:nilerr // it was the answer
	}
	go func() {
		_, _ = io.Copy(conn, s.in)
		_ = conn.Close()
	}()
	_, _ = io.Copy(s.out.File, conn) // gRPC tells of a connection that is lost
	return nil
}

// runLocal hands stdio over to a daemon. Nothing was read ahead, since Windows waits for the answer.
func (s *server) runLocal(stdin *os.File, needs envd.LocalNeeds) error {
	daemon, removeScratch, err := envd.LocalCommand(needs)
	if s.answer(result{}, err); err != nil {
		return nil //nolint:nilerr // it was the answer
	}
	daemon.Stdin, daemon.Stdout, daemon.Stderr = stdin, s.out.File, os.Stderr
	return errors.Join(daemon.Run(), removeScratch())
}

// observed sends what the driver reports.
func (s *server) observed(ctx context.Context, r request) context.Context {
	observer := sandbox.Observer{
		Warn:  func(text string) { s.emit(event{Warning: text}) },
		Build: writerFunc(func(p []byte) { s.emit(event{Build: p}) }),
		Download: func(image string, size int64) sandbox.Meter {
			m := meter{s, download{Image: image, Size: size}}
			m.Add(0)
			return m
		},
	}
	if r.WaitsAtSteps {
		observer.Step = func(name string) {
			s.emit(event{Step: name})
			<-s.proceed
		}
	}
	return sandbox.Observe(ctx, observer)
}

type writerFunc func([]byte)

func (f writerFunc) Write(p []byte) (int, error) {
	f(p)
	return len(p), nil
}

type meter struct {
	*server
	download
}

func (m meter) Add(bytes int) {
	m.Added = bytes
	m.emit(event{Download: &m.download})
}

func (m meter) Finish(err error) {
	m.IsFinished, m.Failure = true, failureOf(err)
	m.emit(event{Download: &m.download})
}

func (s *server) work(ctx context.Context, r request) {
	if r.Op != opPrepare {
		s.answer(s.do(s.observed(ctx, r), r))
		return
	}
	name := r.Record.Public.Name
	var draft sandbox.Draft
	err := locked(ctx, name, func() (err error) {
		draft, err = s.prepare(s.observed(ctx, r), r)
		return err
	})
	if err != nil {
		s.answer(result{}, err)
		return
	}
	s.answer(result{Records: []record{recordOf(draft)}}, nil)

	r = <-s.next
	ctx, cancel := sandbox.Regardless(s.observed(ctx, r))
	defer cancel()
	var got result
	err = locked(ctx, name, func() error {
		if r.Op != opCommit {
			return draft.Discard(ctx)
		}
		place, err := draft.Commit(ctx)
		if err == nil {
			got.Records = []record{recordOf(place)}
		}
		return err
	})
	s.answer(got, err)
}

// locked makes a change under a lock of the distribution's. The Manager's is on Windows, and
// is free as soon as its holder is killed, which is a moment before that one's bridge has ended.
func locked(ctx context.Context, name string, change func() error) error {
	release, err := sandbox.NewManager(sandbox.Options{LockDirectory: locksDirectory}).Lock(ctx, name)
	if err != nil {
		return err
	}
	defer release()
	return change()
}

func recordOf(of interface{ Record() sandbox.Record }) record {
	r := pack(of.Record())
	r.Address = of.(interface{ Address() string }).Address() // as an Inner promises
	return r
}

// find fails if another sandbox has taken the name.
func (s *server) find(ctx context.Context, r record) (sandbox.Place, error) {
	place, err := s.inner.Find(ctx, r.Public.Name)
	if err == nil && place.Record().ID != r.Public.ID {
		return nil, fmt.Errorf("%w named %q any more", sandbox.ErrNotFound, r.Public.Name)
	}
	return place, err
}
