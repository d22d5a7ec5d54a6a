package session

import (
	"os"

	"golang.org/x/sys/unix"
)

// These are the paths at which egress.Sudoers can be mounted in a Session.
// A mount needs an existing file, and creating one changes the machine.
const (
	SudoersDirectory = "/etc/sudoers.d"
	// SudoersComments is used if it exists, as it does in Debian and its derivatives.
	SudoersComments = SudoersDirectory + "/README"
	// SudoersSpare is used otherwise, and is created if it is missing.
	SudoersSpare = SudoersDirectory + "/00-a13n-envd"
)

// sudoersPlace returns the path at which to mount egress.Sudoers, or "" if there is no usable sudo.
func sudoersPlace() string {
	// sudo does not work if root does not own the directory, as when a user namespace shows the machine's own.
	var stat unix.Stat_t
	if unix.Lstat(SudoersDirectory, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR || stat.Uid != 0 {
		return ""
	}
	if info, err := os.Lstat(SudoersComments); err == nil && info.Mode().IsRegular() {
		return SudoersComments
	}
	return SudoersSpare
}
