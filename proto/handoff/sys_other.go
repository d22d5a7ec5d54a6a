//go:build !linux

package handoff

import (
	"errors"
	"os"
	"syscall"
)

func newBell() *Bell      { return nil }
func signalEvent(uintptr) {}

func neverBlocking(*os.File) syscall.RawConn { return nil }

// TryRead always fails on this system.
func TryRead(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }

// TryWrite always fails on this system.
func TryWrite(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }
