package confine

import (
	"errors"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"a13n-sandbox/session/internal/link/linkpb"
)

const rootHandle = "/"

// Handles are open files of a worker's namespaces and of its root, by which another worker is started there.
type Handles struct {
	namespaces []*os.File
	root       *os.File
}

// TakeHandles gets each handle through open, which must have the jail's worker call [OpenHandle].
// The caller closes the result, even after an error.
func TakeHandles(jail *linkpb.Jail, open func(path string) (*os.File, error)) (h Handles, err error) {
	names := []string{"mnt", "pid", "ipc"}
	if jail.GetNetwork() != linkpb.Network_NETWORK_INHERITED {
		names = append(names, "net")
	}
	for _, name := range names {
		namespace, err := open("/proc/self/ns/" + name)
		if err != nil {
			return h, err
		}
		h.namespaces = append(h.namespaces, namespace)
	}
	h.root, err = open(rootHandle)
	return h, err
}

// OpenHandle opens a namespace or the root of the calling worker, for [TakeHandles].
func OpenHandle(path string) (*os.File, error) {
	if path == rootHandle {
		return os.OpenFile(path, unix.O_PATH, 0)
	}
	return os.Open(path)
}

// Close lets the namespaces go. It may be called during a Join, which then fails or is unaffected.
func (h Handles) Close() {
	for _, namespace := range h.namespaces {
		_ = namespace.Close()
	}
	_ = h.root.Close()
}

// Join calls fork on a thread that has entered the namespaces and the root, so that its child starts in them. That thread then ends.
// The child cannot join by itself: a process with threads cannot change its mount namespace.
func (h Handles) Join(fork func() error) error {
	return onSpareThread(func() error {
		// Without this, the chroot below would apply to the whole process.
		if err := unix.Unshare(unix.CLONE_FS); err != nil {
			return os.NewSyscallError("unshare", err)
		}
		for _, namespace := range h.namespaces {
			if err := withDescriptor(namespace, func(fd int) error { return unix.Setns(fd, 0) }); err != nil {
				return os.NewSyscallError("setns", err)
			}
		}
		if err := withDescriptor(h.root, unix.Fchdir); err != nil {
			return os.NewSyscallError("fchdir", err)
		}
		if err := unix.Chroot("."); err != nil {
			return os.NewSyscallError("chroot", err)
		}
		return fork()
	})
}

// onSpareThread calls job on a thread that runs nothing afterwards.
func onSpareThread(job func() error) error {
	done := make(chan error, 1)
	go func() {
		runtime.LockOSThread()
		if unix.Gettid() != os.Getpid() {
			done <- job()
			return
		}
		// The main thread cannot end, and /proc/self describes it. Keep it locked here, so that the second attempt gets another thread.
		defer runtime.UnlockOSThread()
		done <- onSpareThread(job)
	}()
	return <-done
}

// withDescriptor keeps file open during use.
func withDescriptor(file *os.File, use func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var useErr error
	err = raw.Control(func(fd uintptr) { useErr = use(int(fd)) })
	return errors.Join(err, useErr)
}
