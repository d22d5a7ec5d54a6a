package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/owntree"
)

const (
	lockFile         = ".a13n-envd.lock"
	generationPrefix = "generation-"
	temporaryPrefix  = "a13n-envd-"
)

// A Runtime is a private directory for one run of the daemon.
type Runtime struct {
	path string
	lock *os.File
	// tidying clears away the temporary directories of killed daemons.
	tidying sync.WaitGroup
}

// LockRuntime claims directory until Close or the end of the process, and
// clears what earlier daemons left in it. Empty means a temporary directory.
func LockRuntime(directory string) (*Runtime, error) {
	const variable = "A13N_ENVD_RUNTIME_DIR"
	if directory == "" {
		r, err := lockTemporary(os.TempDir())
		if err != nil {
			return nil, unusable("temporary", os.TempDir(), variable, err)
		}
		return r, nil
	}
	r, err := lockRuntime(filepath.Clean(directory))
	switch {
	case errors.Is(err, unix.EWOULDBLOCK):
		return nil, fmt.Errorf("another daemon is using the runtime directory %s: stop it, or give this one its own %s", directory, variable)
	case err != nil:
		return nil, unusable("runtime", directory, variable, err)
	default:
		return r, nil
	}
}

func lockTemporary(parent string) (*Runtime, error) {
	for {
		r := &Runtime{path: filepath.Join(parent, temporaryPrefix+randomHex())}
		if err := os.Mkdir(r.path, 0o700); err != nil {
			return nil, err
		}
		var err error
		if r.lock, err = lockDirectory(r.path); err == nil {
			r.tidying.Go(func() { removeTemporaries(parent) })
			return r, nil
		}
		// Try again: before the directory is locked, another daemon may remove it as a killed daemon's.
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, unix.EWOULDBLOCK) {
			return nil, errors.Join(err, os.Remove(r.path))
		}
	}
}

// lockDirectory fails only if another process holds path, or it cannot be opened.
func lockDirectory(path string) (*os.File, error) {
	directory, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	// Go on if the file system has no locks: removeTemporaries then removes nothing there either.
	if err = flock(directory, unix.LOCK_EX|unix.LOCK_NB); !errors.Is(err, unix.EWOULDBLOCK) {
		_, err = os.Lstat(path)
	}
	if err != nil {
		return nil, errors.Join(err, directory.Close())
	}
	return directory, nil
}

// removeTemporaries removes the temporary runtime directories that no daemon has locked.
// Spool files have no names, so only overlays' layers can be left in one.
func removeTemporaries(parent string) {
	entries, _ := os.ReadDir(parent) // what is missed is left for the next daemon
	for _, entry := range entries {
		if !isRandomName(entry.Name(), temporaryPrefix) {
			continue
		}
		path := filepath.Join(parent, entry.Name())
		if directory, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0); err == nil {
			if flock(directory, unix.LOCK_EX|unix.LOCK_NB) == nil {
				removeLayers(directory)
				_ = unix.Rmdir(path)
			}
			_ = directory.Close()
		}
	}
}

// removeLayers goes through the descriptor, since whoever can write the parent can give the path to another directory.
func removeLayers(directory *os.File) {
	var stat unix.Stat_t
	if unix.Fstat(int(directory.Fd()), &stat) != nil || int(stat.Uid) != os.Geteuid() {
		return
	}
	layers, _ := filepath.Glob(fmt.Sprintf("/proc/self/fd/%d/layers-*", directory.Fd()))
	for _, path := range layers {
		_ = owntree.Remove(path)
	}
}

func lockRuntime(directory string) (*Runtime, error) {
	if err := makePrivate(directory); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(directory, lockFile), os.O_RDWR|os.O_CREATE|unix.O_NOFOLLOW, 0o600)
	if err != nil {
		return nil, err
	}
	r := &Runtime{path: filepath.Join(directory, generationPrefix+randomHex()), lock: lock}
	err = flock(lock, unix.LOCK_EX|unix.LOCK_NB)
	if err == nil {
		err = removeGenerations(directory)
	}
	if err == nil {
		err = os.Mkdir(r.path, 0o700)
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return r, nil
}

// makePrivate leaves path a real directory of ours with mode 0700.
func makePrivate(path string) error {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return err
	}
	directory, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return errors.New("it is a symbolic link")
	}
	if err != nil {
		return err
	}
	defer directory.Close()
	var stat unix.Stat_t
	switch err := unix.Fstat(int(directory.Fd()), &stat); {
	case err != nil:
		return err
	case int(stat.Uid) != os.Geteuid():
		// Its owner could swap the entries that we go on to use by name.
		return fmt.Errorf("it belongs to uid %d: %w", stat.Uid, fs.ErrPermission)
	case stat.Mode&unix.S_ISVTX != 0:
		// Mode 0700 on the likes of /tmp would lock everyone else out.
		return errors.New("it is shared, as its sticky bit shows, so name a new directory inside it")
	case stat.Mode&0o777 != 0o700:
		return directory.Chmod(0o700)
	default:
		return nil
	}
}

func removeGenerations(directory string) error {
	entries, err := os.ReadDir(directory)
	for _, entry := range entries {
		if entry.IsDir() && isRandomName(entry.Name(), generationPrefix) {
			err = errors.Join(err, owntree.Remove(filepath.Join(directory, entry.Name())))
		}
	}
	return err
}

// Path returns a directory, empty at first, that only this daemon uses.
func (r *Runtime) Path() string { return r.path }

// Close removes Path with all that is in it, and then releases the lock. The
// lock file stays: removing it would let two daemons each lock a file of that name.
func (r *Runtime) Close() error {
	r.tidying.Wait()
	return errors.Join(owntree.Remove(r.path), r.lock.Close())
}
