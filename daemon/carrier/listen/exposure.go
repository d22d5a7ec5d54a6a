package listen

import (
	"path/filepath"
	"slices"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"a13n-sandbox/identity"
	"a13n-sandbox/session"
)

// WarnIfExposed logs each of paths that commands could open or replace without sudo, and
// with it act as a Host. It goes by owners and modes, and skips empty paths.
func WarnIfExposed(log *zap.Logger, sessions session.Options, paths ...string) {
	if sessions.ConfinesAll() {
		return
	}
	accounts, _ := identity.ReadAccounts() // on failure the account has no supplementary groups
	account := accounts.ByID(sessions.Execution.UID, sessions.Execution.GID)
	for _, path := range paths {
		switch {
		case path == "":
		case canRead(account, path):
			log.Warn("commands can open this file: run them as an account of their own, and keep the file to the daemon's with mode 0600",
				zap.String("path", path), zap.Uint32("uid", account.UID))
		case canReplace(account, path):
			log.Warn("commands can replace this file, through a directory above it: keep it where only the daemon can write",
				zap.String("path", path), zap.Uint32("uid", account.UID))
		}
	}
}

func canRead(account *identity.Account, path string) bool {
	path, err := filepath.Abs(path)
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil || !permits(account, path, unix.R_OK) {
		return false
	}
	for path != "/" {
		if path = filepath.Dir(path); !permits(account, path, unix.X_OK) {
			return false
		}
	}
	return true
}

// canReplace reports whether account can write any directory above path.
// It ignores a sticky directory that another account owns, such as /tmp.
func canReplace(account *identity.Account, path string) bool {
	path, err := filepath.Abs(path)
	for err == nil && path != "/" {
		path = filepath.Dir(path)
		var stat unix.Stat_t
		if unix.Stat(path, &stat) == nil && (stat.Mode&unix.S_ISVTX == 0 || stat.Uid == account.UID) && permits(account, path, unix.W_OK) {
			return true
		}
	}
	return false
}

func permits(account *identity.Account, path string, access uint32) bool {
	var stat unix.Stat_t
	switch {
	case unix.Stat(path, &stat) != nil:
		return false
	case account.UID == 0, account.UID == stat.Uid: // an owner can change the mode
		return true
	case slices.Contains(account.Groups, stat.Gid):
		return stat.Mode>>3&access != 0
	default:
		return stat.Mode&access != 0
	}
}
