package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	// residentName is that of the Session which all clients share.
	residentName = "a13n-sandbox"
	// foreverMs is a hundred years.
	foreverMs = 100 * 365 * 24 * 3600 * 1000
)

// A Use is what a client wants of a sandbox.
type Use struct {
	// Commands says that it will run some, which could use the secrets.
	Commands bool
	// User is NAME or UID, with an optional :GROUP, or empty for the sandbox's own account.
	User string
}

// A Connection reaches a sandbox's Session. Close leaves that running.
type Connection struct {
	// Session is shared with other clients. Closing it would end their commands too.
	Session *client.Session
	*Link
	// Blocked are those of the sandbox's ports that were not open when [Sandbox.Connect] returned.
	Blocked Blocked

	record Record
	// resident has the network. It is Session, unless that is another account's.
	resident *client.Session
}

// Connect starts the sandbox if it has stopped, and opens its Session if there is none. ctx bounds only that.
func (s *Sandbox) Connect(ctx context.Context, use Use) (*Connection, error) {
	if err := checkNoPermissions(); err != nil {
		return nil, err
	}
	connection, err := s.reach(ctx, Use{User: use.User})
	if err != nil {
		return nil, err
	}
	if err = s.catchUp(ctx, connection); err == nil && use.Commands {
		err = connection.SupplySecrets(ctx)
	}
	if err != nil {
		connection.Close()
		return nil, err
	}
	s.carryPorts(ctx, connection)
	return connection, nil
}

// checkNoPermissions refuses the user's permission rules. In a sandbox that lasts they would also refuse the calls that fill it and keep its steps.
func checkNoPermissions() error {
	if variable := envd.PermissionsSource(); variable != "" {
		return fmt.Errorf("%s has permission rules, which a named sandbox cannot enforce: unset it for this command, or use do", variable)
	}
	return nil
}

// ConnectIfRunning starts nothing, takes no lock, and leaves the ports as they are.
func (s *Sandbox) ConnectIfRunning(ctx context.Context) (*Connection, error) {
	return s.manager.connect(ctx, s.place, Use{})
}

func (s *Sandbox) reach(ctx context.Context, use Use) (connection *Connection, err error) {
	if s.State == Running {
		if connection, err = s.manager.connect(ctx, s.place, use); !isDialFailure(err) {
			return connection, err
		}
	}
	// It has stopped, or a change is under way.
	err = s.use(ctx, func() error {
		if err := s.place.Start(ctx); err != nil {
			return fmt.Errorf("the sandbox %q does not start: %w", s.Name, err)
		}
		s.State = Running
		connection, err = s.manager.connect(ctx, s.place, use)
		return err
	})
	return connection, err
}

type dialError struct{ error }

func (e dialError) Unwrap() error { return e.error }

func isDialFailure(err error) bool {
	_, is := errors.AsType[dialError](err)
	return is || errors.Is(err, client.ErrDisconnected)
}

// A dialer is a Place or a Draft.
type dialer interface {
	Record() Record
	Dial(context.Context) (*Link, error)
}

func (m *Manager) connect(ctx context.Context, to dialer, use Use) (*Connection, error) {
	record := m.amended(to.Record())
	link, err := to.Dial(ctx)
	if err != nil {
		return nil, dialError{err}
	}
	_, isDraft := to.(Draft)
	session, err := record.resident(ctx, link.Device, isDraft)
	resident := session
	for _, check := range link.Checks {
		if err == nil {
			err = check(ctx, session)
		}
	}
	if err == nil && use.User != "" {
		session, err = record.asUser(ctx, link.Device, use.User)
	}
	connection := &Connection{Session: session, Link: link, record: record, resident: resident}
	if err == nil && use.Commands {
		err = connection.SupplySecrets(ctx)
	}
	if err != nil {
		link.Close()
		return nil, err
	}
	return connection, nil
}

// resident finds the Session or opens it. Of two clients that open it at once, the loser finds the winner's.
func (r Record) resident(ctx context.Context, device *client.Device, isNewDaemon bool) (*client.Session, error) {
	if !isNewDaemon {
		if session, err := find(ctx, device, residentName); wire.TypeOf(err) != eipv1.ErrorType_NOT_FOUND_OR_DENIED {
			return session, err
		}
	}
	isControlled := device.Descriptor().GetBoundary().GetEgress() == eipv1.EgressMode_CONTROLLED
	if r.made != nil && !isControlled {
		return nil, fmt.Errorf("the network of %q has been amended, and these files are in a container that has no gateway to enforce that: use a checkpoint", r.Name)
	}
	configuration := &eipv1.SessionConfiguration{Name: residentName, Lifecycle: &eipv1.Lifecycle{IdleTimeoutMs: foreverMs}}
	if r.NeedsGateway() || isControlled {
		netpolicy.Apply(r.policy(), device, configuration)
	}
	session, err := device.OpenSession(ctx, client.SessionOptions{Configuration: configuration})
	if wire.TypeOf(err) == eipv1.ErrorType_CONFLICT {
		return find(ctx, device, residentName)
	} else if err != nil {
		return nil, fmt.Errorf("open the Session of the sandbox %q: %w", r.Name, err)
	}
	return session, nil
}

// OpenForSetup opens a Session that reaches no more than the sandbox's own will, and has no secret. It is for a driver that sets a sandbox up with another daemon.
func (r Record) OpenForSetup(ctx context.Context, device *client.Device) (*client.Session, error) {
	if r.Kept != nil {
		r = r.amendedIn("")
	}
	r.Secrets, r.AskMs = nil, 0
	return r.resident(ctx, device, true)
}

func find(ctx context.Context, device *client.Device, name string) (*client.Session, error) {
	found, err := device.SessionFind(ctx, &eipv1.SessionFindParams{Name: name})
	if err != nil {
		return nil, err
	}
	return join(ctx, device, found.GetSession())
}

func join(ctx context.Context, device *client.Device, descriptor *eipv1.SessionDescriptor) (*client.Session, error) {
	session := device.JoinSession(descriptor)
	// Whoever opened it may not have got this far.
	_, err := session.EnvironmentReadiness(ctx, &eipv1.EnvironmentReadinessParams{})
	return session, err
}

// AsUser returns the Session of another account, as [Use] would.
func (c *Connection) AsUser(ctx context.Context, user string) (*client.Session, error) {
	return c.record.asUser(ctx, c.Device, user)
}

// asUser returns the Session in which user works inside the resident one.
func (r Record) asUser(ctx context.Context, device *client.Device, user string) (*client.Session, error) {
	params := &eipv1.SessionAsUserParams{Name: residentName, User: user}
	switch {
	case r.Image == HostImage:
		return nil, fmt.Errorf("the sandbox %q has this machine's programs, and no account but your own: for root or others, make one with --preset", r.Name)
	case !slices.Contains(device.Descriptor().GetAvailableMethods(), wire.MethodOf(params).GetName()):
		return nil, fmt.Errorf("the sandbox %q has the daemon of an earlier release, which cannot act as another account: "+
			"use sudo in it, or give it today's with a checkpoint and a rollback", r.Name)
	}
	opened, err := device.SessionAsUser(ctx, params)
	if err != nil {
		return nil, fmt.Errorf("act as %q in the sandbox %q: %w", user, r.Name, err)
	}
	return join(ctx, device, opened.GetSession())
}

// policy has the secrets that can be read now. A command that needs the others asks for them.
func (s Spec) policy() *eipv1.EgressPolicy {
	policy := s.request().WithoutSecrets()
	for _, secret := range s.Secrets {
		if read, err := readSecrets(secret); err == nil {
			policy.Secrets = append(policy.Secrets, read...)
		}
	}
	return policy
}

func readSecrets(secrets ...Secret) ([]*eipv1.EgressSecret, error) {
	policy, err := (&netpolicy.Request{Secrets: secrets}).Policy()
	return policy.GetSecrets(), err
}

// CheckSecrets names a secret that cannot be read.
func (s Spec) CheckSecrets() error {
	_, err := readSecrets(s.Secrets...)
	return err
}

// SupplySecrets gives the Session those that it was opened without. It comes before a command, unless the Use said so.
func (c *Connection) SupplySecrets(ctx context.Context) error {
	r, session := c.record, c.Session
	for status := session.Descriptor().GetEgress(); ; {
		missing := slices.DeleteFunc(slices.Clone(r.Secrets), func(secret Secret) bool {
			isThere := slices.ContainsFunc(status.GetSecrets(), func(has *eipv1.EgressSecretStatus) bool { return has.GetEnv() == secret.Name })
			return isThere || secret.Optional && Spec{Secrets: []Secret{secret}}.CheckSecrets() != nil
		})
		if len(missing) == 0 {
			return nil
		}
		secrets, err := readSecrets(missing...)
		if err != nil {
			return fmt.Errorf("the sandbox %q keeps no secret when it starts, so each must be read: %w", r.Name, err)
		}
		_, err = session.EgressUpdate(ctx, &eipv1.EgressUpdateParams{ExpectedRevision: status.GetRevision(), SetSecrets: secrets})
		if wire.TypeOf(err) != eipv1.ErrorType_CONFLICT {
			return err
		}
		described, err := session.EnvironmentDescribe(ctx, &eipv1.EnvironmentDescribeParams{})
		if err != nil {
			return err
		}
		status = described.GetSession().GetEgress()
	}
}
