package ports

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"a13n-sandbox/cmd/internal/child"
	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	// RelayCommand is the argument with which this program must call [Serve].
	RelayCommand = "relay-ports"
	// lockName is locked by the relay for as long as it runs, and holds its order.
	lockName = "ports/relay"

	endPatience, endPause = 5 * time.Second, 2 * time.Millisecond
)

// An order is all that one relay does.
type order struct {
	Name, ID, Session string
	sandbox.Ports
}

// A Relay is this program, started again for each sandbox that has ports. It ends when its sandbox does, and sleeps while there is no traffic.
type Relay struct{}

// Carry implements sandbox.Relay. It replaces a relay that has another order.
func (r Relay) Carry(ctx context.Context, s *sandbox.Sandbox, sessionID string, ports sandbox.Ports) error {
	wanted, err := json.Marshal(order{s.Name, s.ID, sessionID, ports})
	if err != nil {
		return err
	}
	// Two commands that start the sandbox at once must not end each other's relay.
	turn, err := hostfile.OpenLock(s.Folder().Path("ports/turn"))
	if err != nil {
		return err
	}
	defer turn.Close()
	_ = hostfile.Lock(turn) // without locks, the later one's stays
	if held, _ := s.Folder().Read(lockName); holder(s.Folder().Path(lockName)) != 0 && slices.Equal(held, wanted) {
		return nil
	}
	r.End(s)
	forgetHolder(s.Folder().Path(lockName))
	if err := os.WriteFile(s.Folder().Path(lockName), wanted, 0o600); err != nil {
		return err
	}
	return start(ctx, s.Folder().Path(lockName))
}

// start returns what the relay says before it closes its stdout.
func start(ctx context.Context, lockPath string) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(program, RelayCommand, lockPath)
	cmd.Dir = "/"
	child.Detach(cmd)
	// Only what it takes to find the sandbox, and so no key of the user's.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains(child.SystemVariables, strings.ToUpper(name)) && !slices.ContainsFunc([]string{"XDG_", "DOCKER_", "CONTAINER", "SSH_AUTH_SOCK=", "A13N_SANDBOX_"}, func(start string) bool {
			return strings.HasPrefix(entry, start)
		})
	})
	said, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return fmt.Errorf("start the relay of the sandbox's ports: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = cmd.Process.Kill() })()
	report, _ := io.ReadAll(said)
	go func() { _ = cmd.Wait() }() // so that a server which runs on is left no zombie
	if text := strings.TrimSpace(string(report)); text != ready {
		return errors.New(cmp.Or(text, "the relay of the sandbox's ports has ended"))
	}
	return nil
}

const ready = "ready"

// End implements sandbox.Relay.
func (Relay) End(s *sandbox.Sandbox) {
	pid := holder(s.Folder().Path(lockName))
	if pid == 0 {
		return
	}
	if relay, err := os.FindProcess(pid); err == nil {
		_, _ = child.Terminate(relay), relay.Release() // it may be ending by itself
	}
	for deadline := time.Now().Add(endPatience); holder(s.Folder().Path(lockName)) == pid && time.Now().Before(deadline); {
		time.Sleep(endPause)
	}
}

// Serve is the relay. It tells on stdout which ports it cannot open, and carries the others.
func Serve(manager *sandbox.Manager, lockPath string) error {
	ctx, end := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer end()
	// Closing any descriptor of the file would give the lock up, so it is read through this one.
	lock, err := os.OpenFile(lockPath, os.O_RDWR, 0)
	if err != nil {
		return report(err)
	}
	defer lock.Close()
	var o order
	if err := cmp.Or(hold(lock), json.NewDecoder(lock).Decode(&o)); err != nil {
		return report(err)
	}
	found, err := manager.Find(ctx, o.Name)
	if err != nil || found.ID != o.ID {
		return report(cmp.Or(err, sandbox.ErrNotFound))
	}
	connection, err := found.ConnectIfRunning(ctx)
	if err != nil {
		return report(err)
	}
	defer connection.Close()
	var carrying sync.WaitGroup
	defer carrying.Wait()
	defer end()
	_ = report(carry(ctx, end, connection, o.Ports, &carrying))
	select {
	case <-connection.Lost:
	case <-ctx.Done():
	}
	return nil
}

func report(err error) error {
	if err != nil {
		fmt.Println(err)
	} else {
		fmt.Println(ready)
	}
	return cmp.Or(err, os.Stdout.Close())
}

func carry(ctx context.Context, end func(), connection *sandbox.Connection, ports sandbox.Ports, carrying *sync.WaitGroup) (failures error) {
	session := connection.Session
	for _, p := range ports.Published {
		listener, err := Listen(p.Address)
		if failures = errors.Join(failures, err); err == nil {
			carrying.Go(func() {
				Forward(ctx, listener, session, p.Inside, func(err error) {
					if IsSessionGone(err) {
						end()
					}
				})
			})
		}
	}
	for _, p := range ports.Host {
		listener, err := session.Listen(ctx, &eipv1.PortListenParams{Port: uint32(p.Inside)})
		if err != nil {
			failures = errors.Join(failures, errors.New(wire.AsError(err).GetMessage()))
			continue
		}
		carrying.Go(func() {
			defer end()
			reverse(ctx, listener, p.Port)
		})
	}
	return failures
}
