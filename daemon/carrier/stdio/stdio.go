// Package stdio serves one Host on the daemon's stdin and stdout.
package stdio

import (
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"a13n-sandbox/daemon"
	"a13n-sandbox/daemon/audit"
	"a13n-sandbox/daemon/carrier/framed"
	"a13n-sandbox/proto/wire"
)

// flushPatience is how long the last answers wait for a Host that may have stopped reading.
const flushPatience = time.Second

// A Carrier is the process's stdin and stdout.
type Carrier struct{}

// New refuses streams that cannot carry frames.
func New() (Carrier, error) {
	for _, fd := range []int{unix.Stdin, unix.Stdout} {
		if _, err := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil {
			return Carrier{}, errors.New("a terminal cannot carry frames: let a Host start the daemon on pipes, as with `docker run -i` and no -t")
		}
	}
	if stdoutWasClosed() && !isNull(os.Stdin) { // with no input either, nothing is lost
		return Carrier{}, errors.New("stdout is closed, so no answer would reach the Host")
	}
	return Carrier{}, nil
}

// stdoutWasClosed recognizes the null device that the Go runtime opens in
// place of a closed stream: unlike >/dev/null, it is open for reading too.
func stdoutWasClosed() bool {
	flags, err := unix.FcntlInt(uintptr(unix.Stdout), unix.F_GETFL, 0)
	return err == nil && flags&unix.O_ACCMODE == unix.O_RDWR && isNull(os.Stdout)
}

func isNull(file *os.File) bool {
	info, err := file.Stat()
	null, nullErr := os.Stat(os.DevNull)
	return err == nil && nullErr == nil && os.SameFile(info, null)
}

// Serve implements carrier.Carrier. It also returns when stdin ends, since no Host can come after this one.
func (Carrier) Serve(ctx context.Context, device *daemon.Device, log *zap.Logger) error {
	in := openInput()
	server := framed.NewServer(device, wire.NewStream(in, openOutput(), device.MessageLimits()), audit.User("stdio", uint32(os.Getuid())))
	device.MarkServing()

	// A read of a regular file cannot be interrupted, so this goroutine may be left to the process's exit.
	served, flushed := make(chan error, 1), make(chan struct{})
	go func() {
		defer close(flushed)
		served <- server.Serve()
		server.Wait()
	}()

	var err error
	select {
	case err = <-served:
	case <-server.Broken():
		err = server.Err()
	case <-ctx.Done():
	}
	if errors.Is(err, framed.ErrHandshake) {
		log.Warn("leaving", zap.Error(err))
		err = nil
	}
	err = errors.Join(err, device.Close())

	_ = in.SetReadDeadline(time.Now())
	select {
	case <-flushed:
	case <-time.After(flushPatience):
	}
	return cmp.Or(err, server.Undelivered())
}
