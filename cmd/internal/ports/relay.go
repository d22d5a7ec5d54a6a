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
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/child"
	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	// RelayCommand is the argument with which this program must call [Serve].
	RelayCommand = "relay-ports"
	// lockName is locked by the relay for as long as it runs, and holds its order.
	lockName = "ports/relay"
	// blockedName has the JSON of the running relay's [sandbox.Blocked], and exists only while that has a port.
	blockedName = "ports/blocked"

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
func (r Relay) Carry(ctx context.Context, s *sandbox.Sandbox, sessionID string, ports sandbox.Ports) (blocked sandbox.Blocked, _ error) {
	if err := r.ensure(ctx, s, sessionID, ports); err != nil {
		return blocked, err
	}
	return BlockedOf(s)
}

// BlockedOf tells which ports the relay of a sandbox that runs has not been able to open.
func BlockedOf(s *sandbox.Sandbox) (blocked sandbox.Blocked, _ error) {
	text, err := s.Folder().Read(blockedName)
	if text != nil {
		err = json.Unmarshal(text, &blocked)
	}
	return blocked, err
}

func (r Relay) ensure(ctx context.Context, s *sandbox.Sandbox, sessionID string, ports sandbox.Ports) error {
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
	starts := []string{"XDG_", "DOCKER_", "WSL_", "CONTAINER", "SSH_AUTH_SOCK=", "A13N_SANDBOX_", "KUBECONFIG=", "KUBERNETES_SERVICE_", "AWS_PROFILE=", "CLOUDSDK_CONFIG="}
	cmd.Env = slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return !slices.Contains(child.SystemVariables, strings.ToUpper(name)) && !slices.ContainsFunc(starts, func(start string) bool { return strings.HasPrefix(entry, start) })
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
