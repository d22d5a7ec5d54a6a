package cgroup

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"a13n-sandbox/proto/cgroupfs"

	"golang.org/x/sys/unix"
)

// occupantsGroup names the child to which handDown moves the processes of the daemon's cgroup.
// On v2, a cgroup that has processes cannot enable controllers for its children.
const occupantsGroup = "a13n-envd.rest"

// handDown gives g's children a v2 controller.
func handDown(g cgroupfs.Group, controller string) error {
	if g.Lists("cgroup.subtree_control", controller) {
		return nil
	}
	const attempts = 100 // processes may fork while they are being moved
	for range attempts {
		// The root cgroup, the only one without cgroup.type, may keep its processes.
		if pids := g.Words("cgroup.procs"); len(pids) > 0 && g.Has("cgroup.type") {
			if err := checkOccupants(g, pids); err != nil {
				return err
			}
			if err := admit(g.Child(occupantsGroup), pids); err != nil {
				return err
			}
		} else if err := g.Write("cgroup.subtree_control", "+"+controller); !errors.Is(err, unix.EBUSY) {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	return fmt.Errorf("the cgroup %s has processes that cannot be moved: give the daemon a cgroup of its own", g.Path)
}

func admit(g cgroupfs.Group, pids []string) error {
	if err := os.Mkdir(g.Path, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	for _, pid := range pids {
		if err := g.Write("cgroup.procs", pid); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}

// checkOccupants fails if any of pids, which are in g, is not ours to move.
func checkOccupants(g cgroupfs.Group, pids []string) error {
	for _, pid := range pids {
		if name, ours := isOurs(pid); !ours {
			return fmt.Errorf("the cgroup %s also holds process %s (%q), which would have to be moved: give the daemon a cgroup of its own, or %s",
				g.Path, pid, name, delegate)
		}
	}
	return nil
}

// isOurs reports whether pid is a13n-envd, a13n-sandbox, a descendant of either, or a container's init that started this process.
func isOurs(pid string) (name string, ours bool) {
	if pid == "0" { // of another PID namespace
		return "", false
	}
	name, _, exists := describeProcess(pid)
	if !exists || pid == "1" && os.Getppid() == 1 {
		return name, true
	}
	for self := strconv.Itoa(os.Getpid()); pid != self; {
		ancestor, parent, exists := describeProcess(pid)
		if !exists {
			return name, false
		}
		if ancestor == "a13n-envd" || ancestor == "a13n-sandbox" {
			break
		}
		pid = parent
	}
	return name, true
}

// describeProcess counts a process that /proc hides as one that exists, with no name and no parent.
func describeProcess(pid string) (name, parent string, exists bool) {
	status, err := os.ReadFile("/proc/" + pid + "/status")
	if err != nil {
		number, _ := strconv.Atoi(pid)
		_, err := unix.Getpgid(number)
		return "", "0", number != 0 && err == nil
	}
	for line := range strings.Lines(string(status)) {
		switch key, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":\t"); key {
		case "Name":
			name = value
		case "PPid":
			parent = value
		}
	}
	return name, parent, true
}
