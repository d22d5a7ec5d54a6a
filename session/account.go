package session

import (
	"fmt"

	"a13n-sandbox/identity"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/link/linkpb"
)

// isDaemons reports whether Sessions run as the daemon's own account, with its groups and its HOME.
func (e Execution) isDaemons() bool { return !e.AnyUser && identity.IsCurrent(e.UID, e.GID) }

// check returns an error if Sessions cannot run as the account that e names.
func (e Execution) check() error {
	if e.isDaemons() {
		return nil
	}
	err := identity.CheckSwitch()
	if err == nil {
		_, err = e.lookUp()
	}
	switch {
	case err == nil:
		return nil
	case identity.IsCurrent(e.UID, e.GID):
		return fmt.Errorf("execution.allow_any_user cannot be honoured: %w", err)
	default:
		return fmt.Errorf("cannot run Sessions as %d:%d: %w", e.UID, e.GID, err)
	}
}

// lookUp reads the account again on each call, so that a group added since start-up counts. It returns nil if e.isDaemons.
func (e Execution) lookUp() (*identity.Account, error) {
	if e.isDaemons() {
		return nil, nil
	}
	accounts, err := identity.ReadAccounts()
	if err != nil {
		return nil, err
	}
	account := accounts.ByID(e.UID, e.GID)
	if err := account.FitNamespace(); err != nil {
		return nil, err
	}
	if account.Name == "" && !e.AnyUser {
		return nil, fmt.Errorf("uid %d has no entry in /etc/passwd: create the account with useradd, or choose another", e.UID)
	}
	return account, nil
}

// withAccount gives b the Device's own account as it is now, unless b has one.
func (v boundaries) withAccount(b Boundary) (_ Boundary, err error) {
	if b.account == nil {
		b.account, err = v.options.Execution.lookUp()
	}
	return b, err
}

// WithUser returns b with the account that a Host has named. It requires [Execution.AnyUser].
func (v boundaries) WithUser(b Boundary, user string) (Boundary, error) {
	accounts, err := identity.ReadAccounts()
	if err != nil {
		return b, wire.Errorf(eipv1.ErrorType_PROVIDER_UNAVAILABLE, "%v", err)
	}
	if b.account, err = accounts.Find(user); err != nil {
		return b, wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "%v", err)
	}
	if err := b.account.FitNamespace(); err != nil {
		return b, wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "%q is %d:%d, and %v", user, b.account.UID, b.account.GID, err)
	}
	return b, nil
}

// switchTo returns the account that a worker must switch to, or nil if it keeps the daemon's.
func switchTo(account *identity.Account) *linkpb.Account {
	if account == nil || identity.IsCurrent(account.UID, account.GID) && !identity.CanJoinGroups() {
		return nil
	}
	return &linkpb.Account{Uid: account.UID, Gid: account.GID, Groups: account.Groups}
}
