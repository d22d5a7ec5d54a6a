package cgroupfs

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// unitOf returns the cgroup of the systemd scope or service that the one at path is in, or "".
func unitOf(path string) string {
	for ; path != filepath.Dir(path); path = filepath.Dir(path) {
		if kind := filepath.Ext(path); kind == ".scope" || kind == ".service" {
			return path
		}
	}
	return ""
}

// IsSystemds reports whether g, of v2, is in a unit that systemd has not delegated. Its files may well
// be writable, but systemd may undo what is done there, or stop the unit at a memory kill.
func (g Group) IsSystemds() bool {
	unit := unitOf(g.Path)
	if !g.V2 || unit == "" {
		return false
	}
	for _, mark := range []string{"user.delegate", "trusted.delegate"} {
		var value [1]byte
		if _, err := unix.Getxattr(unit, mark, value[:]); err == nil && value[0] == '1' {
			return false
		}
	}
	// Before systemd 251 only root can read a mark. But a unit is given to another account only by delegation.
	var own, above unix.Stat_t
	return unix.Stat(unit, &own) != nil || unix.Stat(filepath.Dir(unit), &above) != nil || own.Uid == above.Uid
}

// IsInLogin reports whether the process is in the scope of a login, as it is under ssh.
func (p Place) IsInLogin() bool {
	unit := filepath.Base(unitOf(p.tracked))
	return strings.HasPrefix(unit, "session-") && filepath.Ext(unit) == ".scope"
}

// isServiceToStayIn holds for a service of the system, or one that runs this very process:
// its unit may restrict it in ways that a new scope would not.
func isServiceToStayIn(unit string) bool {
	ofAUser := strings.Contains(filepath.Dir(unit), "/user@")
	return filepath.Ext(unit) == ".service" && (!ofAUser || os.Getenv("SYSTEMD_EXEC_PID") == strconv.Itoa(os.Getpid()))
}
