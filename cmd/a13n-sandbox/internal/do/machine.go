package do

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"a13n-sandbox/cmd/internal/hostpath"
)

// An account is who the command runs as.
type account struct {
	UID int `json:"uid"`
	GID int `json:"gid"`
}

// chooseAccount reads --user, which is NAME or UID, with an optional :GROUP.
func chooseAccount(flag string) (account, error) {
	caller := account{os.Geteuid(), os.Getegid()}
	if flag == "" && caller.UID != 0 {
		return caller, nil
	}
	chosen, err := lookUpAccount(cmp.Or(flag, "nobody"))
	switch {
	case err != nil:
		return chosen, fmt.Errorf("--user: %w", err)
	case caller.UID != 0 && chosen != caller:
		return chosen, fmt.Errorf("--user %s: only root can run a command as another account than its own, which is %d:%d", flag, caller.UID, caller.GID)
	default:
		return chosen, nil
	}
}

func lookUpAccount(text string) (account, error) {
	name, group, hasGroup := strings.Cut(text, ":")
	found, err := user.Lookup(name)
	if isNumber(name) {
		found, err = user.LookupId(name)
	}
	if err != nil {
		return account{}, err
	}
	if hasGroup && isNumber(group) {
		found.Gid = group
	} else if hasGroup {
		named, err := user.LookupGroup(group)
		if err != nil {
			return account{}, err
		}
		found.Gid = named.Gid
	}
	uid, uidErr := strconv.Atoi(found.Uid)
	gid, gidErr := strconv.Atoi(found.Gid)
	return account{uid, gid}, errors.Join(uidErr, gidErr)
}

func isNumber(text string) bool { return text != "" && strings.Trim(text, "0123456789") == "" }

// canEnter goes by the directory's own mode, and by the account's first group alone.
func (a account) canEnter(directory string) bool {
	info, err := os.Stat(directory)
	if err != nil {
		return false
	}
	mode := info.Mode().Perm()
	if owner, ok := info.Sys().(*syscall.Stat_t); ok && int(owner.Uid) == a.UID {
		mode >>= 6
	} else if ok && int(owner.Gid) == a.GID {
		mode >>= 3
	}
	return mode&1 != 0
}

func canEnterAsCaller(directory string) bool {
	_, err := os.Stat(directory + "/.")
	return err == nil
}

// findStorage returns where a machine keeps its other drives and the data of its services, with their links resolved.
func findStorage() (directories []string) {
	for _, directory := range []string{"/media", "/mnt", "/srv"} {
		if resolved, err := filepath.EvalSymlinks(directory); err == nil {
			directories = append(directories, resolved)
		}
	}
	return directories
}

// windowsHomes matches the homes of Windows as WSL shows them.
const windowsHomes = "/mnt/[a-z]/Users/*"

func isWindowsHome(home string) bool {
	matches, _ := filepath.Match(windowsHomes, home)
	return matches
}

// findHomes returns the directories that hold people's own files, with their links resolved.
func findHomes(current string) []string {
	passwd, _ := os.ReadFile("/etc/passwd") // without it there are no accounts to protect
	candidates := append(homesIn(string(passwd), os.Geteuid()), "/home", "/root", os.Getenv("HOME"))
	if caller, err := user.Current(); err == nil {
		candidates = append(candidates, caller.HomeDir)
	}
	entries, _ := os.ReadDir("/home") // it is hidden even if it cannot be listed
	for _, entry := range entries {
		candidates = append(candidates, filepath.Join("/home", entry.Name()))
	}
	// Listing those drives is slow, and from elsewhere all of /mnt is hidden.
	if hostpath.Within("/mnt", current) {
		windows, _ := filepath.Glob(windowsHomes)
		candidates = append(candidates, windows...)
	}
	var homes []string
	for _, home := range candidates {
		if resolved, err := filepath.EvalSymlinks(home); err == nil && filepath.IsAbs(resolved) {
			homes = append(homes, resolved)
		}
	}
	slices.Sort(homes)
	return slices.Compact(homes)
}

// homesIn leaves out the accounts of services, whose homes are the likes of /bin, unless one is the caller's.
func homesIn(passwd string, caller int) (homes []string) {
	const firstPerson, nobody = 1000, 65534
	for line := range strings.Lines(passwd) {
		if fields := strings.Split(line, ":"); len(fields) == 7 {
			if uid, err := strconv.Atoi(fields[2]); err == nil && (uid == 0 || uid == caller || uid >= firstPerson && uid != nobody) {
				homes = append(homes, fields[5])
			}
		}
	}
	return homes
}
