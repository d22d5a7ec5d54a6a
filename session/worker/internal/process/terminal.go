package process

import (
	"context"
	"errors"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const defaultTerm = "xterm-256color"

// openTerminal returns a new terminal's slave. in and out get non-blocking copies of
// its master. The worker opens it, so it is the execution account's.
func (s *pipeSet) openTerminal(size *eipv1.Terminal, in, out **os.File) (slave uintptr) {
	master, tty, err := pty.Open()
	if err != nil {
		s.err = err
		return 0
	}
	defer master.Close()
	defer tty.Close()
	// pty leaves the master blocking, in which state Close would not interrupt a read.
	masterFD := int(master.Fd())
	s.err = errors.Join(unix.SetNonblock(masterFD, true), setSize(masterFD, size.GetRows(), size.GetColumns()), expectUTF8(masterFD))
	s.ours = append(s.ours, pendingEnd{s.duplicate(masterFD), in}, pendingEnd{s.duplicate(masterFD), out})
	theirs := s.duplicate(int(tty.Fd()))
	s.theirs = append(s.theirs, theirs)
	return uintptr(theirs)
}

func (s *pipeSet) duplicate(fd int) int {
	copied, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	s.err = errors.Join(s.err, err)
	return copied
}

func setSize(master int, rows, columns uint32) error {
	return unix.IoctlSetWinsize(master, unix.TIOCSWINSZ, &unix.Winsize{Row: uint16(rows), Col: uint16(columns)})
}

// expectUTF8 makes a backspace erase a whole character.
func expectUTF8(master int) error {
	modes, err := unix.IoctlGetTermios(master, unix.TCGETS)
	if err != nil {
		return err
	}
	modes.Iflag |= unix.IUTF8
	return unix.IoctlSetTermios(master, unix.TCSETS, modes)
}

// Resize serves terminal.resize. The kernel sends SIGWINCH to the foreground job.
func (s *Service) Resize(_ context.Context, params *eipv1.TerminalResizeParams) (*eipv1.TerminalResizeResult, error) {
	c, err := s.table.process(params.GetHandle())
	if err != nil {
		return nil, err
	}
	if !c.stdin.terminal {
		return nil, wire.Errorf(eipv1.ErrorType_CONFLICT, "the process has no terminal")
	}
	raw, err := c.stdin.pipe.SyscallConn()
	if err == nil {
		var sizeErr error
		err = raw.Control(func(fd uintptr) { sizeErr = setSize(int(fd), params.GetRows(), params.GetColumns()) })
		err = errors.Join(err, sizeErr)
	}
	if err != nil {
		return nil, wire.Errorf(eipv1.ErrorType_CONFLICT, "the terminal has closed")
	}
	return new(eipv1.TerminalResizeResult), nil
}
