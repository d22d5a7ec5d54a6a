//go:build !linux

package stagefile

import (
	"errors"
	"os"
)

// Create fails: only Linux has files with no name.
func Create(int, uint32) (*os.File, error) { return nil, errors.ErrUnsupported }

// Link fails, as Create does.
func Link(*os.File, int, string) error { return errors.ErrUnsupported }

// Reserve returns a new stage name.
func Reserve(int) (name string, release func()) { return newID().name(), func() {} }

// A Sweeper does nothing here, where a killed writer cannot be told from a slow one.
type Sweeper struct{}

// Sweep does nothing.
func (*Sweeper) Sweep(int) {}
