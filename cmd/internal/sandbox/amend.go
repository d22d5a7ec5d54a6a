package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// A RestartError is an Amendment that the sandbox's daemon cannot enforce. Nothing has changed.
type RestartError struct {
	// Cost says, in whole sentences, why it needs another daemon and what that takes.
	Cost string
}

func (e *RestartError) Error() string { return e.Cost }

// Amend changes the sandbox's network at once, and for as long as it or a fork of it lasts. Connections that lose their permission are cut.
func (s *Sandbox) Amend(ctx context.Context, a Amendment) error {
	a, err := a.settle()
	if err = cmp.Or(err, Spec{Secrets: a.Secrets}.CheckSecrets()); err != nil {
		return err
	}
	return s.use(ctx, func() error {
		if err := s.checkAmendable(a); err != nil {
			return err
		}
		// The daemon has the last word on a policy, so one that has stopped runs meanwhile.
		wasStopped := s.State == Stopped
		if err := s.place.Start(ctx); err != nil {
			return fmt.Errorf("the sandbox %q does not start: %w", s.Name, err)
		}
		err := s.amend(ctx, a)
		if restart, ok := errors.AsType[*RestartError](err); ok && a.MayRestart {
			if err = s.relaunch(ctx); err == nil {
				if err = s.amend(ctx, a); errors.As(err, &restart) {
					err = fmt.Errorf("the sandbox %q still has the daemon of an earlier release: install today's a13n-envd beside a13n-sandbox", s.Name)
				}
			}
		}
		ctx, cancel := Regardless(ctx)
		defer cancel()
		if wasStopped {
			err = errors.Join(err, s.place.Stop(ctx))
		}
		return errors.Join(err, s.refresh(ctx))
	})
}

// CheckAmendment returns what Amend would refuse before it gives the daemon at c a policy. It changes nothing.
func (s *Sandbox) CheckAmendment(c *Connection, a Amendment) error {
	a, err := a.settle()
	if err = cmp.Or(err, Spec{Secrets: a.Secrets}.CheckSecrets(), s.checkAmendable(a)); err != nil {
		return err
	}
	after, err := s.amendedBy(a, time.Now())
	if err != nil {
		return err
	}
	return s.checkDaemon(c, a, after)
}

func (s *Sandbox) checkAmendable(a Amendment) error {
	if errors.Is(s.NetworkErr, ErrLaterFormat) {
		return s.NetworkErr
	} else if s.BlocksPrivate && len(a.PrivateHosts) > 0 {
		return ErrBlocksPrivate
	}
	return nil
}

// ReplaceNetwork gives a sandbox that has a gateway the whole network of plan, at once and for as long as it lasts.
func (s *Sandbox) ReplaceNetwork(ctx context.Context, plan Plan) error {
	connection, err := s.Connect(ctx, Use{})
	if err != nil {
		return err
	}
	defer connection.Close()
	return s.use(ctx, func() error {
		// After a kill, the next connection puts what is stored back in force.
		if err := s.writeAccess(ctx, s.access()); err != nil {
			return err
		} else if err := connection.enforce(ctx, plan.Spec, nil); err != nil {
			return err
		} else if err := s.writeAccess(ctx, plan.access()); err != nil {
			return errors.Join(err, connection.enforce(ctx, s.Spec, nil))
		}
		return s.refresh(ctx)
	})
}

// ErrBlocksPrivate refuses a private host for a sandbox that [Record.BlocksPrivate].
var ErrBlocksPrivate = errors.New("a container with a public network has a firewall, which no name opens: " +
	"make the sandbox with a list of hosts, or with the host's address in " + RangesVariable)

// amend tells the daemon what narrows, then stores, and then tells it what widens. So a kill never leaves it wider than what is stored.
func (s *Sandbox) amend(ctx context.Context, a Amendment) error {
	now, before := time.Now(), s.Spec
	after, err := before.amendedBy(a, now)
	if err != nil {
		return err
	}
	narrowed, err := before.amendedBy(a.narrowing(before, now), now)
	if err != nil {
		return err
	}
	connection, err := s.manager.connect(ctx, s.place, Use{})
	if err != nil {
		return err
	}
	defer connection.Close()
	if err := s.checkDaemon(connection, a, after); err != nil || !connection.HasGateway() {
		return err
	}
	if err := connection.enforce(ctx, narrowed, nil); err != nil {
		return err
	}
	ctx, cancel := Regardless(ctx)
	defer cancel()
	if err := s.writeAccess(ctx, after.access()); err != nil {
		return fmt.Errorf("store the network of %q, which may be narrower until it restarts: %w", s.Name, err)
	}
	changed := slices.DeleteFunc(slices.Clone(after.Secrets), func(secret Secret) bool {
		return !slices.ContainsFunc(a.Secrets, func(given Secret) bool { return given.Name == secret.Name })
	})
	if err = connection.enforce(ctx, after, changed); wire.TypeOf(err) == eipv1.ErrorType_INVALID_PARAMS {
		// Stored, it would keep the next Session from opening.
		return errors.Join(errors.New(wire.AsError(err).GetMessage()), s.writeAccess(ctx, before.access()), connection.enforce(ctx, before, nil))
	}
	return err
}

// checkDaemon refuses an Amendment, which leads to after, if the daemon at c cannot enforce it.
func (s *Sandbox) checkDaemon(c *Connection, a Amendment, after Spec) error {
	switch {
	case !c.HasGateway() && len(a.Deny) == 0 && (after.Network == NetworkNone || !after.NeedsGateway()):
		return nil // it is so already. A denial must also outlast a later allow
	case !c.HasGateway():
		return s.errRestart("was made without the gateway")
	case !c.hasRules() && after.policy().GetExtraRules() != nil:
		return s.errRestart("has the daemon of an earlier release")
	default:
		return nil
	}
}

func (s *Sandbox) errRestart(why string) error {
	if s.SavesOnlyWorkspace {
		return fmt.Errorf("the sandbox %q would need another daemon for that, and its files outside %s would not last through the change: make a new one with that network", s.Name, Workspace)
	}
	cost := fmt.Sprintf("The sandbox %q %s, so this takes a checkpoint and a rollback to it. Its files stay, and its processes end.", s.Name, why)
	if s.GatewayCost != "" {
		cost += " " + s.GatewayCost
	}
	return &RestartError{cost}
}

// relaunch gives the sandbox today's daemon, with a gateway. The caller holds the lock.
func (s *Sandbox) relaunch(ctx context.Context) error {
	connection, err := s.manager.connect(ctx, s.place, Use{})
	if err != nil {
		return err
	}
	connection.Close()
	// First, or what commands write after the checkpoint would be lost.
	if err := s.place.Stop(ctx); err != nil {
		return err
	} else if err := s.refresh(ctx); err != nil {
		return err
	}
	tag := "gateway-" + time.Now().UTC().Format("20060102-150405")
	if err := s.pinStep(ctx, tag); err != nil {
		return err
	} else if _, err := s.place.Checkpoint(ctx, tag); err != nil {
		return err
	}
	if !connection.HasGateway() { // and so it has never been amended
		// A container's gateway needs a network to dial in, and reaches only public addresses.
		s.HasGateway, s.Network = true, cmp.Or(map[Network]Network{NetworkNone: NetworkListed, NetworkOpen: NetworkPublic}[s.Network], s.Network)
	}
	return s.rollback(ctx, tag)
}

// HasGateway reports whether the sandbox's connections are decided on one by one, so that they can be listed and asked about.
func (c *Connection) HasGateway() bool {
	return c.Device.Descriptor().GetBoundary().GetEgress() == eipv1.EgressMode_CONTROLLED
}

// hasRules reports whether the daemon knows a policy's extra rules, which came with this method.
func (c *Connection) hasRules() bool {
	return slices.Contains(c.resident.Descriptor().GetAvailableMethods(), wire.MethodOf(new(eipv1.EgressAskParams)).GetName())
}

// enforce gives the Session spec's network, and reads the given secrets anew. The caller holds the sandbox's lock.
func (c *Connection) enforce(ctx context.Context, spec Spec, secrets []Secret) error {
	request := spec.request()
	policy := request.WithoutSecrets()
	values, err := readSecrets(secrets...)
	if err != nil {
		return err
	}
	if policy.ExtraRules == nil && c.hasRules() {
		policy.ExtraRules = new(eipv1.EgressRules) // absent ones would stay as they are
	}
	for {
		described, err := c.resident.EnvironmentDescribe(ctx, new(eipv1.EnvironmentDescribeParams))
		if err != nil {
			return err
		}
		status := described.GetSession().GetEgress()
		if len(values) == 0 && request.IsInForce(status) {
			return nil
		}
		update := &eipv1.EgressUpdateParams{ExpectedRevision: status.GetRevision(), Destinations: policy.Destinations, ExtraRules: policy.ExtraRules, SetSecrets: values}
		for _, has := range status.GetSecrets() {
			if !slices.ContainsFunc(spec.Secrets, func(secret Secret) bool { return secret.Name == has.GetEnv() }) {
				update.RemoveSecrets = append(update.RemoveSecrets, has.GetEnv())
			}
		}
		if _, err := c.resident.EgressUpdate(ctx, update); wire.TypeOf(err) != eipv1.ErrorType_CONFLICT {
			return err
		}
	}
}

// catchUp finishes an amendment that was killed, and closes a network that can no longer be read.
func (s *Sandbox) catchUp(ctx context.Context, c *Connection) error {
	if err := c.record.NetworkErr; err != nil {
		Warn(ctx, err.Error())
	}
	if c.record.made == nil || !c.HasGateway() || c.record.request().IsInForce(c.resident.Descriptor().GetEgress()) {
		return nil
	}
	return s.use(ctx, func() error {
		c.record = s.Record
		return c.enforce(ctx, s.Spec, nil)
	})
}
