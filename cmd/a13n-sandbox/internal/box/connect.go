package box

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/egressflags"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	// residentName is that of the one Session, which all clients share.
	residentName = "a13n-sandbox"
	// foreverMs is a hundred years.
	foreverMs = 100 * 365 * 24 * 3600 * 1000

	pausePatience = 30 * time.Second
	pauseCheck    = 200 * time.Millisecond
)

// A Connection reaches a sandbox's Session. Once it is lost, every call fails with [client.ErrDisconnected].
type Connection struct {
	// Session is shared with other clients. Closing it would end their commands too.
	Session *client.Session

	device *client.Device
	relay  *relay
}

// Close disconnects, and leaves the Session running.
func (c *Connection) Close() {
	_ = c.device.Close() // nothing is in doubt: each call has had its own answer
	c.relay.close()
}

// Lost is closed when the connection has ended, as it does when the sandbox stops or is replaced.
func (c *Connection) Lost() <-chan struct{} { return c.relay.done }

// Connect starts the sandbox if it has stopped, and opens its Session if there is none. ctx bounds only that.
func (s *Sandbox) Connect(ctx context.Context) (*Connection, error) {
	wasUp := s.State == "running" || s.State == "paused"
	if err := s.wake(ctx); err != nil {
		return nil, err
	}
	if !s.hasFirewall() {
		return s.dial(ctx)
	}
	facts, stamp, err := ownNetworks()
	if err != nil {
		return nil, err
	}
	if wasUp {
		if connection, err := s.dial(ctx, "--firewall", stamp); !errors.Is(err, errNoFirewall) {
			return connection, err
		}
	}
	if err := s.raiseFirewall(ctx, facts, stamp); err != nil {
		return nil, fmt.Errorf("the sandbox %q runs no command, since its network cannot be kept to public addresses: %w", s.Name, s.explainStop(ctx, err))
	}
	return s.dial(ctx, "--firewall", stamp)
}

func (s *Sandbox) dial(ctx context.Context, relayFlags ...string) (*Connection, error) {
	relay, err := startRelay(s.manager.engine, s.container, append([]string{s.daemon(), "relay"}, relayFlags...))
	if err != nil {
		return nil, err
	}
	device, err := client.Dial(ctx, client.Endpoint{Dialer: relay.dial}, client.Options{ExpectedDeviceID: s.ID})
	if err != nil {
		relay.close()
		return nil, fmt.Errorf("the sandbox %q does not answer: %w", s.Name, s.explainSilence(ctx, relay, err))
	}
	connection := &Connection{device: device, relay: relay}
	if connection.Session, err = s.resident(ctx, device); err != nil {
		connection.Close()
		return nil, err
	}
	return connection, nil
}

func (s *Sandbox) wake(ctx context.Context) error {
	// A checkpoint pauses the container, and would be torn if we resumed it.
	for deadline := time.Now().Add(pausePatience); s.State == "paused"; time.Sleep(pauseCheck) {
		if time.Now().After(deadline) {
			return fmt.Errorf("the sandbox %q is paused: unless a checkpoint is being made, run %s unpause %s", s.Name, s.manager.engine.Name(), containerName(s.Name))
		}
		now, err := s.manager.inspect(ctx, s.container)
		if err != nil {
			return err
		}
		s.State = now.State.Status
	}
	if s.State == "running" {
		return nil
	}
	if _, err := s.manager.engine.Run(ctx, "start", s.container); err != nil {
		return fmt.Errorf("the sandbox %q does not start: %w", s.Name, err)
	}
	s.State = "running"
	return nil
}

// explainSilence prefers the last words of a daemon that has stopped, and then the relay's, to gRPC's.
func (s *Sandbox) explainSilence(ctx context.Context, relay *relay, cause error) error {
	if relay.status == exitNoFirewall {
		return errNoFirewall
	}
	if said := strings.TrimSpace(relay.said.String()); said != "" {
		cause = errors.New(said)
	}
	return s.explainStop(ctx, cause)
}

// explainStop returns cause unless the daemon has stopped.
func (s *Sandbox) explainStop(ctx context.Context, cause error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if now, err := s.manager.inspect(ctx, s.container); err == nil && now.State.Status == "exited" {
		if log, _ := s.manager.engine.Command(ctx, "logs", "--tail=3", s.container).CombinedOutput(); len(log) > 0 {
			return fmt.Errorf("its daemon has stopped: %s", strings.TrimSpace(string(log)))
		}
	}
	return cause
}

// resident finds the Session or opens it. Of two clients that open it at once, the loser finds the winner's.
func (s *Sandbox) resident(ctx context.Context, device *client.Device) (*client.Session, error) {
	session, err := find(ctx, device)
	if wire.TypeOf(err) == eipv1.ErrorType_NOT_FOUND_OR_DENIED {
		if session, err = s.open(ctx, device); wire.TypeOf(err) == eipv1.ErrorType_CONFLICT {
			session, err = find(ctx, device)
		}
	}
	if err == nil && s.Home == HomeReadOnly {
		err = checkReadOnly(ctx, session)
	}
	return session, err
}

func find(ctx context.Context, device *client.Device) (*client.Session, error) {
	found, err := device.SessionFind(ctx, &eipv1.SessionFindParams{Name: residentName})
	if err != nil {
		return nil, err
	}
	session := device.JoinSession(found.GetSession())
	// Whoever opened it may not have got this far.
	_, err = session.EnvironmentReadiness(ctx, &eipv1.EnvironmentReadinessParams{})
	return session, err
}

func (s *Sandbox) open(ctx context.Context, device *client.Device) (*client.Session, error) {
	policy, err := s.policy()
	if err != nil {
		return nil, err
	}
	configuration := &eipv1.SessionConfiguration{Name: residentName, WorkingDirectory: Workspace, Lifecycle: &eipv1.Lifecycle{IdleTimeoutMs: foreverMs}}
	egressflags.Apply(policy, device, configuration)
	session, err := device.OpenSession(ctx, client.SessionOptions{Configuration: configuration})
	if err != nil {
		return nil, fmt.Errorf("open the Session of the sandbox %q: %w", s.Name, err)
	}
	return session, nil
}

func (s *Sandbox) policy() (*eipv1.EgressPolicy, error) {
	policy, err := s.egress().Policy()
	if err != nil {
		return nil, fmt.Errorf("the sandbox %q keeps no secret when it starts, so each must be read: %w", s.Name, err)
	}
	return policy, nil
}

// CheckSecrets names a secret that a new start of the sandbox could not read.
func (s *Sandbox) CheckSecrets() error {
	_, err := s.policy()
	return err
}
