//go:build linux

package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// initName is this program's while it becomes a container's first process.
	initName   = "vminitd"
	namespaces = unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC
	agentPath  = "/run/host-services/ssh-auth.sock"
	// failureFD gets the cause if the first process does not start.
	failureFD = 3

	// dockersDefault are those 14 capabilities.
	dockersDefault = 0xa80425fb
)

// Namespaces, capabilities and filters belong to a thread.
func init() { runtime.LockOSThread() }

func start(l line) error {
	c, err := find(l.arguments[0])
	if err != nil || c.isRunning() {
		return err
	}
	failures, _ := os.ReadFile(state("slow-boot")) // without the switch there are none
	if err := os.WriteFile(c.path("booting"), failures, 0o600); err != nil {
		return err
	}
	reader, writer, err := os.Pipe()
	if err != nil {
		return err
	}
	first := &exec.Cmd{
		Path: "/proc/self/exe", Args: []string{initName, c.Name}, ExtraFiles: []*os.File{writer},
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: namespaces, Setsid: true},
	}
	if err := cmp.Or(first.Start(), writer.Close()); err != nil {
		return err
	}
	c.PID, c.Born = first.Process.Pid, born(first.Process.Pid)
	if cause, _ := io.ReadAll(reader); len(cause) > 0 {
		return fmt.Errorf("failed to start process: %s", cause)
	}
	return c.save()
}

// boot never returns.
func boot(name string) {
	unix.CloseOnExec(failureFD)
	c, err := find(name)
	if lacksNftables := isOn("no-nftables"); err == nil {
		if err = c.enterRoot(); err == nil {
			err = cmp.Or(unix.Sethostname([]byte(name)), raiseLoopback(), c.restrict(lacksNftables), os.Chdir(c.Directory))
		}
	}
	if err == nil {
		err = unix.Exec(c.Argv[0], c.Argv, c.Env)
	}
	fmt.Fprint(os.NewFile(failureFD, "failure"), err)
	os.Exit(exitFailure)
}

// enterRoot attaches each mount once no link in the container can lead out of it.
func (c *container) enterRoot() (err error) {
	root, mounts := c.path("root"), c.Mounts
	if c.AgentSocket != "" {
		mounts = append(mounts, mount{Source: c.AgentSocket, Target: agentPath})
	}
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	trees := make([]int, len(mounts))
	for i, m := range mounts {
		if trees[i], err = unix.OpenTree(unix.AT_FDCWD, m.Source, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC); err == nil && m.IsReadOnly {
			err = unix.MountSetattr(trees[i], "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
		}
		if err != nil {
			return fmt.Errorf("share %s: %w", m.Source, err)
		}
	}
	if err := cmp.Or(unix.Mount(root, root, "", unix.MS_BIND, ""), os.Chdir(root)); err != nil {
		return err
	} else if err := unix.PivotRoot(".", "."); err != nil {
		return err
	} else if err := cmp.Or(unix.Unmount(".", unix.MNT_DETACH), os.Chdir("/"), mountKernel()); err != nil {
		return err
	}
	for i, m := range mounts {
		if m.Target == agentPath {
			err = cmp.Or(os.MkdirAll(filepath.Dir(agentPath), 0o755), os.WriteFile(agentPath, nil, 0o600))
		} else {
			err = os.MkdirAll(m.Target, 0o755)
		}
		if err := cmp.Or(err, unix.MoveMount(trees[i], "", unix.AT_FDCWD, m.Target, unix.MOVE_MOUNT_F_EMPTY_PATH)); err != nil {
			return fmt.Errorf("mount %s: %w", m.Target, err)
		}
	}
	return nil
}

func mountKernel() (err error) {
	for _, m := range []struct {
		kind, target, options string
		flags                 uintptr
	}{{"proc", "/proc", "", 0}, {"sysfs", "/sys", "", unix.MS_RDONLY}, {"tmpfs", "/dev", "mode=755", 0}} {
		err = cmp.Or(err, os.MkdirAll(m.target, 0o755), unix.Mount(m.kind, m.target, m.kind, m.flags, m.options))
	}
	for name, number := range map[string][2]uint32{"null": {1, 3}, "zero": {1, 5}, "full": {1, 7}, "random": {1, 8}, "urandom": {1, 9}, "tty": {5, 0}} {
		err = cmp.Or(err, unix.Mknod("/dev/"+name, unix.S_IFCHR, int(unix.Mkdev(number[0], number[1]))), os.Chmod("/dev/"+name, 0o666))
	}
	return err
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

func (c *container) capabilities() (uint64, error) {
	held := uint64(dockersDefault)
	for _, name := range c.Capabilities {
		added, isKnown := map[string]uint64{"SYS_ADMIN": 1 << unix.CAP_SYS_ADMIN, "NET_ADMIN": 1 << unix.CAP_NET_ADMIN}[strings.TrimPrefix(strings.ToUpper(name), "CAP_")]
		if !isKnown {
			return 0, fmt.Errorf("the stand-in adds no capability %s", name)
		}
		held |= added
	}
	return held, nil
}

// restrict holds for the programs that this thread starts.
func (c *container) restrict(lacksNftables bool) error {
	held, err := c.capabilities()
	for bit := uintptr(0); bit <= unix.CAP_LAST_CAP && err == nil; bit++ {
		if held&(1<<bit) == 0 {
			if err = unix.Prctl(unix.PR_CAPBSET_DROP, bit, 0, 0, 0); errors.Is(err, unix.EINVAL) {
				err = nil // this kernel lacks it
			}
		}
	}
	if err != nil || !lacksNftables {
		return err
	}
	// Such a kernel has no socket(AF_NETLINK, _, NETLINK_NETFILTER).
	const load, jumpIfEqual, give = unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, unix.BPF_RET | unix.BPF_K
	const number, firstArgument, thirdArgument = 0, 16, 32
	filter := []unix.SockFilter{
		{Code: load, K: number}, {Code: jumpIfEqual, K: unix.SYS_SOCKET, Jf: 5},
		{Code: load, K: firstArgument}, {Code: jumpIfEqual, K: unix.AF_NETLINK, Jf: 3},
		{Code: load, K: thirdArgument}, {Code: jumpIfEqual, K: unix.NETLINK_NETFILTER, Jf: 1},
		{Code: give, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPROTONOSUPPORT)}, {Code: give, K: unix.SECCOMP_RET_ALLOW},
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program))); errno != 0 {
		return errno
	}
	return nil
}

// execute takes the program's whole path.
func execute(l line) error {
	c, err := find(l.arguments[0])
	if err != nil {
		return err
	}
	first := c.first()
	if booting, err := os.Stat(c.path("booting")); err == nil && booting.Size() > 0 {
		first = -1
		_ = os.Truncate(c.path("booting"), booting.Size()-1) // it may have been deleted
	}
	if first < 0 {
		return fmt.Errorf("container %s is not running", c.Name)
	}
	// Neither stream is a file, so the command gets pipes.
	cmd := &exec.Cmd{
		Path: l.arguments[1], Args: l.arguments[1:], Dir: c.Directory, Env: append(append([]string{}, c.Env...), variables(l)...),
		Stdout: struct{ io.Writer }{os.Stdout}, Stderr: struct{ io.Writer }{os.Stderr}, WaitDelay: 3 * time.Second,
	}
	if l.has("-i") {
		input, err := cmd.StdinPipe()
		if err := cmp.Or(err, unix.SetNonblock(unix.Stdin, true)); err != nil { // and so it stays
			return err
		}
		go func() {
			_, _ = io.Copy(input, os.NewFile(uintptr(unix.Stdin), "stdin")) // the command need not read it all
			_ = input.Close()
		}()
	}
	// With its reader gone it still waits for the command, which would otherwise be an orphan in the container.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, unix.SIGTERM, unix.SIGINT)
	lacksNftables := isOn("no-nftables")
	if err := cmp.Or(unix.Unshare(unix.CLONE_FS), unix.Setns(first, namespaces), c.restrict(lacksNftables)); err != nil {
		return fmt.Errorf("container %s is not running: %w", c.Name, err)
	} else if err := cmd.Start(); err != nil {
		return fmt.Errorf("failed to start process: %w", err)
	}
	go func() {
		for received := range signals {
			_ = cmd.Process.Signal(received) // it may have ended
		}
	}()
	err = cmd.Wait()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		if status := failure.Sys().(syscall.WaitStatus); status.Signaled() {
			return exitError(128 + int(status.Signal()))
		}
		return exitError(failure.ExitCode())
	}
	return err
}
