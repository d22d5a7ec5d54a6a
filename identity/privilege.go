package identity

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// IsCurrent reports whether this process already runs as uid and gid.
func IsCurrent(uid, gid uint32) bool { return int(uid) == os.Geteuid() && int(gid) == os.Getegid() }

// CheckSwitch returns an error if this process's children could not become another account.
func CheckSwitch() error {
	if euid := os.Geteuid(); euid != 0 {
		return fmt.Errorf("only root can switch accounts, and this is %d:%d: start as root (without `docker run --user`), or name these IDs",
			euid, os.Getegid())
	}
	// Kill ends commands, which belong to another account.
	return Require(SetUID, SetGID, Kill)
}

// JoinGroups replaces the supplementary groups of every thread of this process.
func JoinGroups(groups []uint32) error {
	return os.NewSyscallError("setgroups", syscall.Setgroups(ints(groups)))
}

func ints(ids []uint32) []int {
	converted := make([]int, len(ids))
	for i, id := range ids {
		converted[i] = int(id)
	}
	return converted
}

// Become permanently switches every thread of this process to the account, and then
// reads the IDs and groups back to verify that and JoinGroups. groups must be sorted.
func Become(uid, gid uint32, groups []uint32) error {
	// The UID goes last: the GID needs root.
	if err := syscall.Setresgid(int(gid), int(gid), int(gid)); err != nil {
		return os.NewSyscallError("setresgid", err)
	}
	if err := syscall.Setresuid(int(uid), int(uid), int(uid)); err != nil {
		return os.NewSyscallError("setresuid", err)
	}
	return verify(int(uid), int(gid), ints(groups))
}

func verify(uid, gid int, groups []int) error {
	gotGroups, err := unix.Getgroups()
	if err != nil {
		return os.NewSyscallError("getgroups", err)
	}
	slices.Sort(gotGroups)
	_, permitted, err := capabilities()
	if err != nil {
		return err
	}
	ruid, euid, suid := unix.Getresuid()
	rgid, egid, sgid := unix.Getresgid()
	switch {
	case [...]int{ruid, euid, suid, rgid, egid, sgid} != [...]int{uid, uid, uid, gid, gid, gid} || !slices.Equal(gotGroups, groups):
		return errors.New("the switch of account did not take")
	case uid != 0 && permitted != 0:
		return errors.New("capabilities survived the switch of account: clear the securebits that keep them")
	default:
		return nil
	}
}

// ForbidInspection keeps other processes of the same account out of this one's
// memory and descriptors. A switch of account may undo it, so it comes after.
func ForbidInspection() error {
	return os.NewSyscallError("prctl(PR_SET_DUMPABLE)", unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// WithNoNewPrivs calls fork on a thread that has no_new_privs set, so that the
// process it starts has it on every thread. The flag is per thread and cannot
// be cleared, so that thread is used for nothing else.
func WithNoNewPrivs(fork func() error) error {
	done := make(chan error, 1)
	forker() <- func() { done <- ForkWithNoNewPrivs(fork) }
	return <-done
}

// ForkWithNoNewPrivs is [WithNoNewPrivs] for a caller that has a thread to spare, and is locked to it for good.
func ForkWithNoNewPrivs(fork func() error) error {
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return os.NewSyscallError("prctl(PR_SET_NO_NEW_PRIVS)", err)
	}
	return fork()
}

// forker is the one thread that serves every WithNoNewPrivs. At a limit on processes, a new thread could not be started.
var forker = sync.OnceValue(func() chan<- func() {
	jobs := make(chan func())
	go func() {
		runtime.LockOSThread() // never unlocked
		for job := range jobs {
			job()
		}
	}()
	return jobs
})

// HasNoNewPrivs reports whether the calling thread has no_new_privs set.
func HasNoNewPrivs() bool {
	set, err := unix.PrctlRetInt(unix.PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0)
	return err == nil && set == 1
}
