package main

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// ordinaryStarter returns what starts a command as an ordinary account: whoever runs the benchmark or, for root, nobody.
// That one gets a range of IDs, which only its own commands see.
func ordinaryStarter(scratch string) (start func(*exec.Cmd) error, _ error) {
	if os.Geteuid() != 0 {
		return (*exec.Cmd).Start, nil
	}
	nobody, err := user.Lookup("nobody")
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.ParseUint(nobody.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(nobody.Gid, 10, 32)
	ranges := filepath.Join(scratch, "ranges")
	if err := cmp.Or(uidErr, gidErr, os.WriteFile(ranges, fmt.Appendf(nil, "%d:1879048192:65536\n", uid), 0o644)); err != nil {
		return nil, err
	}
	commands, results := make(chan *exec.Cmd), make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked: the mounts are this thread's
		results <- showAsRanges(ranges)
		for cmd := range commands {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}}
			results <- cmd.Start()
		}
	}()
	return func(cmd *exec.Cmd) error {
		commands <- cmd
		return <-results
	}, <-results
}

func showAsRanges(file string) error {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return err
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	return cmp.Or(unix.Mount(file, "/etc/subuid", "", unix.MS_BIND, ""), unix.Mount(file, "/etc/subgid", "", unix.MS_BIND, ""))
}
