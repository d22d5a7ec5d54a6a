package launcher

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// followResolver returns a function that reads the machine's resolv.conf and hosts, also once the machine's
// root is gone: a laptop gets other resolvers with each network. It returns nil if it cannot hold their directory.
func followResolver() func() (resolvConf, hosts string, _ error) {
	etc, err := holdDirectory("/etc")
	if err != nil {
		return nil
	}
	resolvFile, hostsFile := settingIn(etc, "resolv.conf"), settingIn(etc, "hosts")
	return func() (string, string, error) {
		resolvConf, resolvErr := resolvFile.read()
		hosts, hostsErr := hostsFile.read()
		return resolvConf, hosts, cmp.Or(resolvErr, hostsErr)
	}
}

// holdDirectory returns a detached, read-only mount, which ".." does not lead out of.
func holdDirectory(path string) (int, error) {
	tree, err := cloneTree(path)
	if err != nil {
		return -1, err
	}
	if err := makeReadOnly(tree); err != nil {
		return -1, errors.Join(err, unix.Close(tree))
	}
	return tree, nil
}

// A machineFile is a file of the machine's, reached through its directory's descriptor since programs replace it by a rename.
type machineFile struct {
	directory int
	name      string
	// target is where it led at the start, if it was a link.
	target *machineFile
}

func settingIn(etc int, name string) *machineFile {
	f := &machineFile{directory: etc, name: name}
	// A link's target is not held if its directory lies directly below /: that
	// clone would keep other mounts busy, such as the drives in /run/media.
	switch target, err := filepath.EvalSymlinks("/etc/" + name); {
	case err != nil:
	case filepath.Dir(target) == "/etc":
		f.target = &machineFile{directory: etc, name: filepath.Base(target)}
	case filepath.Dir(filepath.Dir(target)) != "/":
		if directory, err := holdDirectory(filepath.Dir(target)); err == nil {
			f.target = &machineFile{directory: directory, name: filepath.Base(target)}
		}
	}
	return f
}

// read follows no link, which would now lead into the sandbox. A machine need not have a hosts file.
func (f *machineFile) read() (string, error) {
	fd, err := unix.Openat(f.directory, f.name, unix.O_RDONLY|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	switch {
	case errors.Is(err, unix.ELOOP) && f.target != nil:
		return f.target.read()
	case errors.Is(err, fs.ErrNotExist) && f.name == "hosts":
		return "", nil
	case err != nil:
		return "", err
	}
	file := os.NewFile(uintptr(fd), f.name)
	defer file.Close()
	text, err := io.ReadAll(file)
	return string(text), err
}
