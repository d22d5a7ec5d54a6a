package audit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/identity"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/session"
)

// maxLinks is the kernel's own limit.
const maxLinks = 40

// A separateAccount is an execution account that is not the daemon's own.
type separateAccount struct {
	*identity.Account
	confinement *eipv1.Confinement
}

func separateAccountOf(sessions *session.Options) *separateAccount {
	as := sessions.Execution
	if as.UID == uint32(os.Geteuid()) {
		return nil
	}
	accounts, _ := identity.ReadAccounts() // on failure the account has no supplementary groups
	return &separateAccount{accounts.ByID(as.UID, as.GID), sessions.Confinement}
}

// isKeptOutOf reports whether confinement keeps every Session from writing directory, whatever its mode. The path must have no links.
func (a *separateAccount) isKeptOutOf(directory string) bool {
	return a.confinement.GetReadOnlyRoot() && !slices.ContainsFunc(a.confinement.GetMounts(), func(mount *eipv1.BindMount) bool {
		source, err := filepath.EvalSymlinks(mount.GetSource())
		return !mount.GetReadOnly() && (err != nil || subpath.Within(source, directory))
	})
}

// prepareDirectory creates an absolute directory if it is missing.
// It fails if account could create a file in the directory, or replace the directory.
func prepareDirectory(directory string, account *separateAccount) error {
	if account == nil {
		return os.MkdirAll(directory, 0o700)
	}
	// Check from the root down, so that no check goes through a directory that account could still change.
	reached, ahead := "/", namesIn(directory)
	for links := 0; len(ahead) > 0; {
		path := filepath.Join(reached, ahead[0])
		ahead = ahead[1:]
		var stat unix.Stat_t
		err := unix.Lstat(path, &stat)
		if errors.Is(err, unix.ENOENT) {
			if err = unix.Mkdir(path, 0o700); err == nil {
				err = unix.Lstat(path, &stat)
			}
		}
		isLink := stat.Mode&unix.S_IFMT == unix.S_IFLNK
		switch {
		case err != nil:
			return &fs.PathError{Op: "reach", Path: path, Err: err}
		case stat.Uid == account.UID:
			return errReachable(path, account)
		case isLink:
			target, err := os.Readlink(path)
			if links++; err != nil || links > maxLinks {
				return fmt.Errorf("the link %s cannot be followed", path)
			}
			if ahead = append(namesIn(target), ahead...); filepath.IsAbs(target) {
				reached = "/"
			}
		// In a sticky directory account can replace only its own entries.
		// That is safe for a parent, but in the log's own directory it could take the log's name during a rotation.
		case canWrite(account, path, &stat) && (stat.Mode&unix.S_ISVTX == 0 || len(ahead) == 0 && !account.isKeptOutOf(path)):
			return errReachable(path, account)
		default:
			reached = path
		}
	}
	return nil
}

// namesIn splits path into its names, after a "." so that the starting directory is checked too.
func namesIn(path string) []string {
	return append([]string{"."}, strings.FieldsFunc(path, func(r rune) bool { return r == '/' })...)
}

// canWrite reports whether account could write the entry at path. It is false for a nil account.
func canWrite(account *separateAccount, path string, stat *unix.Stat_t) bool {
	switch {
	case account == nil:
		return false
	case account.UID == stat.Uid, stat.Mode&unix.S_IWOTH != 0: // an owner can change the mode
		return true
	case stat.Mode&unix.S_IWGRP == 0: // the group bits also cap every entry of an ACL
		return false
	default:
		_, noACL := unix.Lgetxattr(path, "system.posix_acl_access", nil)
		return noACL == nil || slices.Contains(account.Groups, stat.Gid)
	}
}

func errReachable(path string, account *separateAccount) error {
	return fmt.Errorf("commands run as user %d, who could write or replace %s: keep the log in a directory that is the daemon's alone", account.UID, path)
}
