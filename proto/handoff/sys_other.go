//go:build !linux

package handoff

import (
	"os"
	"syscall"
)

func newBell() *Bell      { return nil }
func signalEvent(uintptr) {}

func neverBlocking(*os.File) syscall.RawConn { return nil }
func read(syscall.RawConn, []byte) int       { return 0 }
func write(syscall.RawConn, []byte) int      { return 0 }
