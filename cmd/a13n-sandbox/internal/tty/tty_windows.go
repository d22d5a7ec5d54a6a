package tty

import (
	"context"
	"errors"
	"io"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/windows"
)

// resizePause is how often the size is asked for. Windows has no signal for it.
const resizePause = 100 * time.Millisecond

var isRaw atomic.Bool

// Prepare makes the console take escape sequences, until restore.
func Prepare() (restore func()) {
	return addMode(windows.ENABLE_PROCESSED_OUTPUT | windows.ENABLE_VIRTUAL_TERMINAL_PROCESSING)
}

func finishRaw() (restore func()) {
	isRaw.Store(true)
	restoreMode := addMode(windows.DISABLE_NEWLINE_AUTO_RETURN)
	return func() {
		restoreMode()
		isRaw.Store(false)
	}
}

// addMode changes the console's screen, which stdout and stderr share.
func addMode(bits uint32) (restore func()) {
	for _, screen := range []windows.Handle{windows.Stdout, windows.Stderr} {
		var before uint32
		if windows.GetConsoleMode(screen, &before) == nil && windows.SetConsoleMode(screen, before|bits) == nil {
			return func() { _ = windows.SetConsoleMode(screen, before) } // fails only once it has closed
		}
	}
	return func() {}
}

// Input reads stdin.
func Input() io.Reader { return input{} }

type input struct{}

// Read gives back the Ctrl-Z that package os takes for the end of a console's input. A raw console has no other end.
func (input) Read(p []byte) (int, error) {
	const controlZ = 0x1a
	n, err := os.Stdin.Read(p)
	if errors.Is(err, io.EOF) && isRaw.Load() {
		return copy(p, []byte{controlZ}), nil
	}
	return n, err
}

// Resizes tells of each change of [Size], until stop.
func Resizes() (_ <-chan os.Signal, stop func()) {
	const sigwinch = syscall.Signal(28)
	resizes := make(chan os.Signal, 1)
	ctx, stop := context.WithCancel(context.Background())
	rows, columns := Size()
	go func() {
		for ; ctx.Err() == nil; time.Sleep(resizePause) {
			if newRows, newColumns := Size(); (newRows != rows || newColumns != columns) && len(resizes) == 0 {
				rows, columns = newRows, newColumns
				resizes <- sigwinch
			}
		}
	}()
	return resizes, stop
}

// Open returns the console, wherever stdin and stdout lead. The caller closes both.
func Open() (keyboard, screen *os.File, err error) { return open("CONIN$", "CONOUT$") }
