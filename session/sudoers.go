package session

import (
	"os"

	"golang.org/x/sys/unix"
)

// Where a Session is shown egress.Sudoers. A mount needs a file to cover, and making one changes the machine.
const (
	SudoersDirectory = "/etc/sudoers.d"
	// SudoersComments is covered if it is there, as it is in Debian and its heirs.
	SudoersComments = SudoersDirectory + "/README"
	// SudoersSpare is covered otherwise, and made if it is missing.
	SudoersSpare = SudoersDirectory + "/00-a13n-envd"
)

// sudoersPlace returns "" if there is no sudo.
func sudoersPlace() string {
	// Where it is not root's, as when a user namespace shows the machine's own, sudo does not work.
	var stat unix.Stat_t
	if unix.Lstat(SudoersDirectory, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFDIR || stat.Uid != 0 {
		return ""
	}
	if info, err := os.Lstat(SudoersComments); err == nil && info.Mode().IsRegular() {
		return SudoersComments
	}
	return SudoersSpare
}
