package confine

import (
	"errors"
	"io/fs"
	"os"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// TryFilter installs the seccomp filter on a thread of its own, and checks that it takes effect.
func TryFilter() error {
	return underFilter(func() error {
		// Without the filter this call fails with EBADF.
		if err := unix.Setns(-1, 0); !errors.Is(err, unix.EPERM) {
			return errors.New("the kernel took the filter, and does not apply it")
		}
		return nil
	})
}

// underFilter runs work on a filtered thread, which nothing uses afterwards.
func underFilter(work func() error) error {
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := os.NewSyscallError("prctl", unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		if err == nil {
			_, err = installFilter(thisThread)
		}
		if err == nil {
			err = work()
		}
		done <- err
	}()
	return <-done
}

// UserNamespaceRemedy names the setting in sysctls that keeps uid from making namespaces, if one does.
func UserNamespaceRemedy(sysctls fs.FS, uid uint32) string {
	is := func(name, value string) bool {
		text, err := fs.ReadFile(sysctls, name)
		return err == nil && strings.TrimSpace(string(text)) == value
	}
	for _, kind := range []string{"mnt", "pid", "ipc", "net"} {
		if is("user/max_"+kind+"_namespaces", "0") {
			return "raise the sysctl user.max_" + kind + "_namespaces, which is 0"
		}
	}
	switch {
	case uid == 0:
		return ""
	case is("user/max_user_namespaces", "0"):
		return "raise the sysctl user.max_user_namespaces, which is 0"
	case is("kernel/unprivileged_userns_clone", "0"):
		return "set the sysctl kernel.unprivileged_userns_clone=1"
	case is("kernel/apparmor_restrict_unprivileged_userns", "1"):
		return "AppArmor limits user namespaces (kernel.apparmor_restrict_unprivileged_userns): " +
			"give a13n-envd a profile with the rule `userns,`, as `a13n-sandbox doctor` prints it"
	default:
		return ""
	}
}
