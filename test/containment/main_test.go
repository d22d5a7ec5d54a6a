//go:build linux

package containment

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"a13n-sandbox/test/internal/harness"
)

const (
	stageVariable = "CONTAINMENT_TEST_STAGE"
	// visible is the tests' own file system. Unlike /tmp, `do` shows it, so what it hides there it hides on purpose.
	visible = "/var/local"
	// neighbourHome is another account's, by /etc/passwd.
	neighbourHome = visible + "/neighbour"
	// ownAddress is this machine's in the tests' network, which has nothing else.
	ownAddress = "10.0.0.1"
)

// storage are the directories that `do` hides besides the homes. The tests have their own of each.
var storage = []string{"/media", "/mnt", "/srv"}

// TestMain runs the tests in mount and network namespaces of their own.
func TestMain(m *testing.M) {
	switch os.Getenv(stageVariable) {
	case "":
		enterNamespaces()
	case "furnish":
		runtime.LockOSThread() // capabilities are a thread's
		err := errors.Join(furnishNetwork(), furnishFiles(), os.Setenv(stageVariable, "test"),
			unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0))
		if err == nil {
			err = syscall.Exec("/proc/self/exe", os.Args, os.Environ())
		}
		unavailable(err)
	default:
		harness.Main(m)
	}
}

func enterNamespaces() {
	cmd := exec.Command("/proc/self/exe", os.Args[1:]...)
	cmd.Env = append(os.Environ(), stageVariable+"=furnish")
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS}
	if uid, gid := os.Getuid(), os.Getgid(); uid != 0 {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
		cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN, unix.CAP_SYS_ADMIN}
	}
	if err := cmd.Run(); cmd.ProcessState == nil {
		unavailable(err)
	}
	os.Exit(cmd.ProcessState.ExitCode())
}

func unavailable(err error) {
	fmt.Println("these tests need namespaces:", err)
	if os.Getenv("CI") == "true" {
		os.Exit(1)
	}
	os.Exit(0)
}

func furnishNetwork() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	loopback, _ := unix.NewIfreq("lo")
	alias, _ := unix.NewIfreq("lo:1")
	loopback.SetUint16(unix.IFF_UP)
	return errors.Join(unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, loopback),
		alias.SetInet4Addr([]byte{10, 0, 0, 1}), unix.IoctlIfreq(fd, unix.SIOCSIFADDR, alias))
}

func furnishFiles() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	for _, directory := range append(storage, visible) {
		if err := unix.Mount("tmpfs", directory, "tmpfs", 0, "mode=0755"); err != nil {
			return err
		}
	}
	passwd, err := os.ReadFile("/etc/passwd")
	if err != nil {
		return err
	}
	passwd = fmt.Appendf(passwd, "neighbour:x:4177:4177::%s:/bin/sh\n", neighbourHome)
	unix.Umask(0o022)
	return errors.Join(
		os.Mkdir(neighbourHome, 0o755), os.WriteFile(neighbourHome+"/key", []byte(secret), 0o644),
		os.WriteFile(visible+"/passwd", passwd, 0o644), unix.Mount(visible+"/passwd", "/etc/passwd", "", unix.MS_BIND, ""))
}
