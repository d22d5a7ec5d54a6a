package cgroup

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func (g group) parent() group { return group{filepath.Dir(g.path), g.v2} }

// unit returns the cgroup of the systemd scope or service that g is in, if there is one.
func (g group) unit() (unit group, ok bool) {
	for ; g.v2 && g != g.parent(); g = g.parent() {
		if kind := filepath.Ext(g.path); kind == ".scope" || kind == ".service" {
			return g, true
		}
	}
	return group{}, false
}

// isSystemds reports whether g is in a unit that systemd has not delegated. Its files may well
// be writable, but systemd may undo what is done there, or stop the unit at a memory kill.
func (g group) isSystemds() bool {
	unit, ok := g.unit()
	if !ok {
		return false
	}
	for _, mark := range []string{"user.delegate", "trusted.delegate"} {
		var value [1]byte
		if _, err := unix.Getxattr(unit.path, mark, value[:]); err == nil && value[0] == '1' {
			return false
		}
	}
	// Before systemd 251 only root can read a mark. But a unit is given to another account only by delegation.
	var own, above unix.Stat_t
	return unix.Stat(unit.path, &own) != nil || unix.Stat(unit.parent().path, &above) != nil || own.Uid == above.Uid
}

// checkOccupants fails if any of pids, which are in g, is not ours to move.
func (g group) checkOccupants(pids []string) error {
	for _, pid := range pids {
		if name, ours := isOurs(pid); !ours {
			return fmt.Errorf("the cgroup %s also holds process %s (%q), which would have to be moved: give the daemon a cgroup of its own, or %s",
				g.path, pid, name, delegate)
		}
	}
	return nil
}

// isOurs holds for a13n-envd and a13n-sandbox, what descends from them, and a container's init that started this process.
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
