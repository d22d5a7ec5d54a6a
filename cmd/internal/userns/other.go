//go:build !linux

package userns

import (
	"errors"
	"os/exec"
)

var errNotLinux = errors.New("user namespaces need Linux")

// Find refuses.
func Find() (Mapping, error) { return Mapping{}, errNotLinux }

// Start refuses.
func (Mapping) Start(*exec.Cmd, uintptr) error { return errNotLinux }

// Enter refuses.
func Enter() error { return errNotLinux }

func closeOnExec(int) {}
