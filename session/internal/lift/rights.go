package lift

import (
	"cmp"
	"errors"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"a13n-sandbox/identity"
)

// rights are the IDs and capabilities by which the kernel checks a thread's access to files.
type rights struct {
	uid, gid     int
	groups       []int
	capabilities uint64
}

// rightsOf reads them from a thread's directory in /proc.
func rightsOf(directory string) (r rights, _ error) {
	status, err := os.ReadFile(directory + "/status")
	if err != nil {
		return r, err
	}
	// A thread cannot forge a line: the kernel escapes newlines in Name, the one field that the thread chooses.
	field := func(name string) string {
		_, rest, _ := strings.Cut(string(status), "\n"+name+":")
		value, _, _ := strings.Cut(rest, "\n")
		return strings.TrimSpace(value)
	}
	ids := func(name string) (numbers []int) {
		for word := range strings.FieldsSeq(field(name)) {
			number, notNumber := strconv.Atoi(word)
			numbers, err = append(numbers, number), cmp.Or(err, notNumber)
		}
		return numbers
	}
	const forFiles = 3 // after the real, the effective and the saved ID
	uids, gids, groups := ids("Uid"), ids("Gid"), ids("Groups")
	capabilities, notNumber := strconv.ParseUint(field("CapEff"), 16, 64)
	if err != nil || notNumber != nil || len(uids) <= forFiles || len(gids) <= forFiles {
		return r, errors.New("cannot understand " + directory + "/status")
	}
	return rights{uids[forFiles], gids[forFiles], groups, capabilities}, nil
}

var ownRights = sync.OnceValues(func() (rights, error) { return rightsOf("/proc/thread-self") })

// do runs work on a thread that has the rights r and no others.
func (r rights) do(work func() error) error {
	own, err := ownRights()
	switch {
	case err != nil:
		return err
	case own.uid != 0 && r.uid == own.uid && own.capabilities == 0:
		return work() // an ordinary account's Sessions have its groups, and cannot drop them
	}
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := r.assume(own)
		if err == nil {
			err = work()
		}
		// If its rights cannot be restored, the thread stays locked, and so ends with this goroutine.
		if own.assume(r) == nil {
			runtime.UnlockOSThread()
		}
		// A change of IDs resets the dumpable flag.
		done <- errors.Join(err, identity.ForbidInspection())
	}()
	return <-done
}

// assume changes the rights of this thread alone, which has those of current.
func (r rights) assume(current rights) error {
	if err := useCapabilities(^uint64(0)); err != nil {
		return err
	}
	// A user namespace with one ID refuses even the groups that a thread has.
	if !slices.Equal(r.groups, current.groups) {
		if err := unix.Setgroups(r.groups); err != nil {
			return os.NewSyscallError("setgroups", err)
		}
	}
	// setfsuid and setfsgid report no errors. Only a second call shows whether the first took effect.
	_, _ = unix.SetfsgidRetGid(r.gid)
	_, _ = unix.SetfsuidRetUid(r.uid)
	gid, _ := unix.SetfsgidRetGid(r.gid)
	if uid, _ := unix.SetfsuidRetUid(r.uid); uid != r.uid || gid != r.gid {
		return os.NewSyscallError("setfsuid", unix.EPERM)
	}
	return useCapabilities(r.capabilities)
}

// useCapabilities makes effective those of wanted that this thread is permitted, and no others.
func useCapabilities(wanted uint64) error {
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var sets [2]unix.CapUserData
	if err := unix.Capget(header, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	sets[0].Effective, sets[1].Effective = sets[0].Permitted&uint32(wanted), sets[1].Permitted&uint32(wanted>>32)
	return os.NewSyscallError("capset", unix.Capset(header, &sets[0]))
}
