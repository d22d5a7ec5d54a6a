// Package tty is the user's terminal, or console on Windows.
package tty

import (
	"fmt"
	"os"
	"sync"

	"golang.org/x/term"
)

// Is reports whether file is a terminal.
func Is(file *os.File) bool { return term.IsTerminal(int(file.Fd())) }

// Size returns the terminal's, or without one the classic size.
func Size() (rows, columns int) {
	for _, file := range []*os.File{os.Stdout, os.Stdin, os.Stderr} {
		if columns, rows, err := term.GetSize(int(file.Fd())); err == nil && columns > 0 && rows > 0 {
			return rows, columns
		}
	}
	return 24, 80
}

// Raw passes every key on to a reader of [Input] as it is pressed, until restore, which may be called again.
func Raw() (restore func(), _ error) {
	before, err := term.MakeRaw(int(os.Stdin.Fd()))
	if err != nil {
		return nil, fmt.Errorf("put the terminal into raw mode: %w", err)
	}
	restoreRest := finishRaw()
	return sync.OnceFunc(func() {
		restoreRest()
		_ = term.Restore(int(os.Stdin.Fd()), before) // fails only once it has hung up
	}), nil
}

func open(input, output string) (keyboard, screen *os.File, err error) {
	if keyboard, err = os.OpenFile(input, os.O_RDWR, 0); err != nil {
		return nil, nil, err
	}
	if screen, err = os.OpenFile(output, os.O_RDWR, 0); err != nil {
		_ = keyboard.Close() // never read
		return nil, nil, err
	}
	return keyboard, screen, nil
}
