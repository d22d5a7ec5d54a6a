//go:build linux

package native

import (
	"errors"
	"math"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// holdLogin leaves a process in this one's login, until the returned file is closed by all that have it.
//
// At an account's last logout, its systemd stops, and every scope with it. A login counts until its last process
// has ended, so with this a sandbox in a scope outlasts a logout wherever a program under nohup does.
func holdLogin() (*os.File, error) {
	reader, writer, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	// Or it would hold what this program's caller has left open, such as a pipe that the caller waits on.
	_ = unix.CloseRange(uint(unix.Stderr)+1, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC)
	cmd := exec.Command("cat")
	cmd.Stdin, cmd.Dir, cmd.Env, cmd.SysProcAttr = reader, "/", []string{}, &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, errors.Join(err, writer.Close())
	}
	go func() { _ = cmd.Wait() }()
	return writer, nil
}
