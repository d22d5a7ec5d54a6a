//go:build !linux

package native

import (
	"context"
	"errors"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
)

var errNotLinux = &sandbox.UnavailableError{Cause: errors.New("it needs Linux")}

// A Driver has no sandbox on this system.
type Driver struct{}

// New returns the Driver.
func New(userconfig.Config) *Driver { return new(Driver) }

// Abilities refuses.
func (*Driver) Abilities(context.Context, sandbox.Spec) (sandbox.Abilities, error) {
	return sandbox.Abilities{}, errNotLinux
}

// Prepare refuses.
func (*Driver) Prepare(context.Context, sandbox.Record, sandbox.Origin) (sandbox.Draft, error) {
	return nil, errNotLinux
}

// List finds none.
func (*Driver) List(context.Context) ([]sandbox.Place, error) { return nil, nil }

// Find finds none.
func (*Driver) Find(context.Context, string) (sandbox.Place, error) { return nil, sandbox.ErrNotFound }

// Leftovers finds none.
func (*Driver) Leftovers(context.Context) ([]sandbox.Leftover, error) { return nil, nil }

// ImagesInUse finds none.
func (*Driver) ImagesInUse(context.Context) ([]string, error) { return nil, nil }
