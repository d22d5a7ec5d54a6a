//go:build unix

package tty

import (
	"io"
	"os"
	"os/signal"
	"syscall"

	"a13n-sandbox/proto/sharedfile"
)

// Prepare makes the terminal take escape sequences until restore, as every one here does.
func Prepare() (restore func()) { return func() {} }

func finishRaw() (restore func()) { return func() {} }

// Input reads stdin.
func Input() io.Reader { return sharedfile.Of(os.Stdin) }

// Resizes tells of each change of [Size], until stop.
func Resizes() (_ <-chan os.Signal, stop func()) {
	resizes := make(chan os.Signal, 1)
	signal.Notify(resizes, syscall.SIGWINCH)
	return resizes, func() { signal.Stop(resizes) }
}

// Open returns the terminal, wherever stdin and stdout lead. The caller closes both.
func Open() (keyboard, screen *os.File, err error) { return open("/dev/tty", "/dev/tty") }
