package pod

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/proto/freeze"
)

const (
	// leasePatience is how long a leased container waits for its Lease, and then for each byte that renews it.
	leasePatience = 3 * time.Minute
	// stopPatience is how long the daemon has to close its Sessions.
	stopPatience = 10 * time.Second
	checkPause   = 5 * time.Millisecond
)

// A supervisor keeps the container running while the daemon is stopped, since a container that ends loses its files.
type supervisor struct {
	// directory has its socket. Only root can enter it, and no confined Session sees it.
	directory string
	// ending gets a value when the container is to end.
	ending chan os.Signal
	// lease is nil unless it is leased.
	lease *time.Timer

	// changing is held during a start or a stop.
	changing sync.Mutex

	reaping sync.Mutex
	// daemon is zero unless it runs.
	daemon int
}

func supervise(socket string, isLeased bool) error {
	// Forbid inspection: this process's environment has the cluster's variables, which root in the sandbox could otherwise read.
	if err := cmp.Or(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)); err != nil {
		return os.NewSyscallError("prctl", err)
	}
	s := &supervisor{directory: filepath.Dir(socket), ending: make(chan os.Signal, 1)}
	signal.Notify(s.ending, unix.SIGTERM)
	if isLeased {
		s.lease = time.AfterFunc(leasePatience, func() { s.ending <- unix.SIGTERM })
	}
	deaths := make(chan os.Signal, 1)
	signal.Notify(deaths, unix.SIGCHLD)
	go func() {
		for range deaths {
			s.reap()
		}
	}()
	listener, err := net.Listen("unix", socket)
	if err = cmp.Or(err, os.Chmod(s.directory, 0o700)); err != nil {
		return err
	}
	go func() {
		for {
			if conn, err := listener.Accept(); err == nil {
				go s.serve(conn)
			} else {
				time.Sleep(checkPause) // commands may have used up the descriptors or the memory
			}
		}
	}()
	<-s.ending
	s.stop()
	// If all its containers succeed, so does an evicted pod, and its status then has no reason.
	return errors.New("the container was told to end")
}

func (s *supervisor) reap() {
	s.reaping.Lock()
	defer s.reaping.Unlock()
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, unix.WNOHANG, nil)
		if pid <= 0 && !errors.Is(err, unix.EINTR) {
			return
		} else if pid == s.daemon && !status.Stopped() {
			s.daemon = 0
		}
	}
}

// signalDaemon sends sig to the daemon, and reports whether it is running.
func (s *supervisor) signalDaemon(sig unix.Signal) bool {
	s.reaping.Lock()
	defer s.reaping.Unlock()
	return s.daemon != 0 && unix.Kill(s.daemon, sig) == nil
}

func (s *supervisor) serve(conn net.Conn) {
	defer conn.Close()
	reply := func(err error) {
		var r launch.Reply
		if err != nil {
			r.Error = err.Error()
		}
		_ = json.NewEncoder(conn).Encode(r) // whoever asked may have gone
	}
	var order launch.Order
	switch err := json.NewDecoder(conn).Decode(&order); {
	case err != nil:
		reply(err)
	case order.Verb == launch.Start && order.Entry != nil:
		reply(s.start(*order.Entry, order.Socket))
	case order.Verb == launch.Stop:
		s.stop()
		reply(nil)
	case order.Verb == launch.Hold:
		frozen, err := freeze.Below(context.Background(), []int{os.Getpid()})
		if reply(err); err == nil {
			_, _ = io.Copy(io.Discard, conn)
			frozen.Thaw()
		}
	case order.Verb == launch.Lease && s.lease != nil:
		for reply(nil); err == nil; _, err = conn.Read(make([]byte, 1)) {
			s.lease.Reset(leasePatience)
		}
		s.lease.Reset(0)
	default:
		reply(fmt.Errorf("this container takes no order %q", order.Verb))
	}
}

func (s *supervisor) start(entry launch.Entry, socket string) error {
	s.changing.Lock()
	defer s.changing.Unlock()
	if !s.signalDaemon(0) {
		killAll() // what a daemon that was killed has left
		if err := s.spawn(entry); err != nil {
			return err
		}
	}
	for ; s.signalDaemon(0); time.Sleep(checkPause) {
		if conn, err := net.Dial("unix", socket); err == nil {
			return conn.Close()
		}
	}
	return errors.New("its daemon has stopped")
}

// spawn gives the daemon no variable of the image's or the cluster's.
func (s *supervisor) spawn(entry launch.Entry) error {
	path := filepath.Join(s.directory, "entry.json")
	text, err := json.Marshal(entry)
	if err = cmp.Or(err, os.WriteFile(path, text, 0o600)); err == nil && entry.IsFresh {
		err = os.Chmod(workspace, 0o755) // the kubelet lets anyone write a new volume
	}
	if err != nil {
		return err
	}
	s.reaping.Lock()
	defer s.reaping.Unlock()
	s.daemon, err = syscall.ForkExec(os.Args[0], []string{os.Args[0], launch.EnterCommand, path}, &syscall.ProcAttr{Files: []uintptr{0, 1, 2}})
	return err
}

func (s *supervisor) stop() {
	s.changing.Lock()
	defer s.changing.Unlock()
	s.signalDaemon(unix.SIGTERM)
	for deadline := time.Now().Add(stopPatience); s.signalDaemon(0) && time.Now().Before(deadline); {
		time.Sleep(checkPause)
	}
	killAll()
}

// killAll kills every descendant of the supervisor.
// Processes that the cluster runs in the container, such as the relay that brought this order, are not descendants.
func killAll() {
	for ; ; time.Sleep(checkPause) {
		left := freeze.Descendants([]int{os.Getpid()})
		if len(left) == 0 {
			return
		}
		for _, pid := range left {
			_ = unix.Kill(pid, unix.SIGKILL) // it may have ended
		}
	}
}
