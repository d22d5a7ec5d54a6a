//go:build linux

package limits

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

// Under these names, this binary makes one call on its arguments, and prints the error.
// mv would not do: it copies what it cannot rename.
var tools = map[string]func(first, second string) error{
	"rename": unix.Rename,
	"exchange": func(a, b string) error {
		return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE)
	},
	// renameat starts both paths at its stdin.
	"renameat": func(from, to string) error { return unix.Renameat(unix.Stdin, from, unix.Stdin, to) },
	"attribute": func(path, name string) error {
		value := make([]byte, 100)
		n, err := unix.Getxattr(path, name, value)
		fmt.Printf("%s", value[:max(0, n)])
		return err
	},
}

func init() {
	if tool := tools[filepath.Base(os.Args[0])]; tool != nil {
		if errno, failed := errors.AsType[unix.Errno](tool(os.Args[1], os.Args[2])); failed {
			fmt.Println(unix.ErrnoName(errno))
		}
		unix.Exit(0)
	}
}

// inLayered starts a script in the overlay, with the tools.
const inLayered = "set -e; PATH=/srv/bin:$PATH; cd /srv/layered; "

// openLayered returns a Session with an overlay on /srv/layered. more is JSON that follows a comma, if anything.
func (m machine) openLayered(more string) *harness.Session {
	self, err := os.ReadFile("/proc/self/exe")
	require.NoError(m, err)
	m.save("/srv/bin/tools", string(self))
	for name := range tools {
		require.NoError(m, os.Symlink("tools", "/srv/bin/"+name))
	}
	return m.open(fmt.Sprintf(readOnlyRoot, `"overlays":["/srv/layered"]`+more))
}

func TestADirectoryOfALowerLayerIsRenamedWhole(t *testing.T) {
	onEachMachine(t, func(m machine) {
		for _, name := range []string{"old/file", "old/gone", "old/sealed/deep/file", "old/closed/file", "a/a", "b/b", "at/in/file", "moved/file", "full/file", "i386/file"} {
			m.save("/srv/layered/"+name, name+"\n")
		}
		const old = "/srv/layered/old"
		require.NoError(m, errors.Join(os.Symlink("/nowhere", old+"/link"), unix.Mkfifo(old+"/fifo", 0o640), os.Chmod(old+"/file", os.ModeSetuid|0o751),
			os.Chmod(old+"/sealed/deep", 0o555), os.Chmod(old+"/sealed", 0o555), os.Chmod(old+"/closed", 0), os.Chmod(old, os.ModeSetgid|os.ModeSticky|0o750),
			os.Chtimes(old+"/sealed", time.Unix(1e9, 0), time.Unix(1e9, 0))))
		account := harness.Unprivileged(m)
		require.NoError(m, errors.Join(os.Lchown(old+"/link", account.UID, account.GID), os.Lchown(old+"/fifo", account.UID, account.GID)))
		hasAttributes := unix.Setxattr(old+"/sealed", "user.note", []byte("kept"), 0) == nil // not on a tmpfs before Linux 6.6
		// A directory made in old would inherit this, which the lower ones lack.
		const defaultACL = "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x04\x00\x05\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
		require.NoError(m, unix.Setxattr(old, "system.posix_acl_default", []byte(defaultACL), 0))
		m.save("/srv/programs/i386", i386Program(m, 38, i386Data, i386Data+5, "i386\x00x86\x00"))
		s := m.openLayered("")

		const describe = `stat -c '%N %A %u:%g %y' . file link fifo sealed sealed/deep sealed/deep/file closed own; cat file sealed/deep/file; ls`
		before := s.Sh(m, inLayered+"cd old; rm gone; mkdir own; "+describe)
		require.Equal(m, before, s.Sh(m, inLayered+"rename old/ new; cd new; "+describe))
		require.Equal(m, defaultACL+"ENODATA\n", s.Sh(m, inLayered+"for d in new new/sealed; do attribute $d system.posix_acl_default; done"))
		if hasAttributes {
			require.Equal(m, "kept", s.Sh(m, inLayered+"attribute new/sealed user.note"))
		}
		require.Subset(m, m.exported(s), []string{"srv/layered/.wh.old", "srv/layered/new/closed/file", "srv/layered/new/sealed/deep/file"})

		// A file that is open stays so, and so does a working directory that the Session has made.
		require.Equal(m, "b/b\na/a\nmore\nown\n", s.Sh(m, inLayered+`exec 3>>a/a; mkdir a/own; cd a/own
			exchange ../../a ../../b; echo more >&3; echo own >file; cd /srv/layered; cat a/b b/a b/own/file`))
		require.Equal(m, "at/in/file\n", s.Sh(m, inLayered+"renameat in out <at; cat at/out/file"))
		_, err := s.FileMove(s.Ctx, &eipv1.FileMoveParams{Source: "/srv/layered/moved", Destination: "/srv/layered/full", Replace: true})
		require.NoError(m, err)
		want := "a at b full i386 new\nmoved/file\n"
		if runtime.GOARCH == "amd64" {
			s.Sh(m, inLayered+"/srv/programs/i386")
			want = "a at b full new x86\nmoved/file\n"
		}
		require.Equal(m, want, s.Sh(m, inLayered+"echo $(ls -A); cat full/file"))
		require.FileExists(m, old+"/gone")

		require.NoError(m, s.Close(s.Ctx))
		layers, err := filepath.Glob(s.RuntimeDirectory + "/*/*")
		require.NoError(m, err)
		require.Empty(m, layers)
	})
}

func TestARenameThatCannotBeHelpedChangesNothing(t *testing.T) {
	onEachMachine(t, func(m machine) {
		for _, name := range []string{"plain/file", "full/file", "holds/a", "holds/hidden/key", "mixed/a", "mixed/roots/file", "mixed/z", "fixed/in/file"} {
			m.save("/srv/layered/"+name, "text\n")
		}
		require.NoError(m, errors.Join(os.Chown("/srv/layered/mixed/roots", 0, 0), os.Chmod("/srv/layered/fixed", 0o555)))
		s := m.openLayered(`,"hidden":["/srv/layered/holds/hidden"]`)

		// The working directory would be gone after a lift.
		require.Equal(m, "EXDEV\nEXDEV\nEINVAL\nENOENT\nENOTDIR\nEACCES\nfile\nfile\n", s.Sh(m, inLayered+`cd plain
			rename ../plain /tmp/other; rename ../plain ../full; rename ../plain in; rename ../plain ../no/where; rename ../plain ../full/file
			(cd ../fixed/in; rename ../in ../../out; ls); ls`))

		const describe = "find . | sort | xargs stat -c '%n %A %u:%g'"
		before := s.Sh(m, inLayered+describe)
		require.Equal(m, "EXDEV\nEBUSY\nEXDEV\n"+before, s.Sh(m, inLayered+"rename holds new; rename holds/hidden new; rename mixed new; "+describe))
		require.NotContains(m, before, "key")
	})
}

// A lookup that follows a link changes the link's time of access.
func TestARenameMakesTheDaemonLookUpOnlyWhatTheCallerCan(t *testing.T) {
	onEachMachine(t, func(m machine) {
		m.mkdir("/srv/layered")
		links := map[string]bool{"/srv/shared/open/link": true, "/srv/shared/closed/link": false}
		for link := range links {
			m.mkdir(filepath.Dir(link))
			require.NoError(m, os.Symlink(".", link))
			require.NoError(m, unix.Lutimes(link, make([]unix.Timeval, 2)))
		}
		require.NoError(m, errors.Join(os.Chown("/srv/shared/closed", 0, 0), os.Chmod("/srv/shared/closed", 0o700)))
		s := m.openLayered(`,"mounts":[{"source":"/srv/shared","destination":"/srv/shared"}]`)
		for link, isFollowed := range links {
			s.Sh(m, inLayered+"rename "+link+"/old "+link+"/new")
			var status unix.Stat_t
			require.NoError(m, unix.Lstat(link, &status))
			require.Equal(m, isFollowed, status.Atim.Sec != 0, link)
		}
	})
}

// Before Linux 6.6, memory cannot hold such a change.
func TestDoRemovesADirectoryWhenTMPDIRIsInMemory(t *testing.T) {
	onEachMachine(t, func(m machine) {
		m.save("/srv/project/old/file", "text\n")
		cmd := exec.Command(harness.Binary(m, "a13n-sandbox"), "do", "--write", "--", "sh", "-ec", "rm -r old; mkdir old; ls -A . old")
		cmd.Dir, cmd.Env = "/srv/project", []string{"PATH=/usr/bin:/bin", "TMPDIR=" + m.mkdir("/srv/temporary")}
		if account := harness.Unprivileged(m); m.ordinary {
			cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(account.UID), Gid: uint32(account.GID)}}
		}
		output, err := cmd.CombinedOutput()
		require.NoError(m, err, "%s", output)
		require.Contains(m, string(output), ".:\nold\n\nold:\n")
		require.FileExists(m, "/srv/project/old/file")
	})
}

func TestALiftThatFailsMidwayPutsEveryFileBack(t *testing.T) {
	onEachMachine(t, func(m machine) {
		for i := range 20 {
			m.save(fmt.Sprintf("/srv/layered/old/%d/file", i), "text\n")
		}
		// Root's daemon cannot give the account this group, and an ordinary one cannot move root's file.
		if m.ordinary {
			require.NoError(m, os.Chown("/srv/layered/old/10/file", 0, 0))
		} else {
			require.NoError(m, os.Chown("/srv/layered/old/10", -1, 0))
		}
		s := m.openLayered("")
		const describe = "find . -mindepth 1 | sort | xargs stat -c '%n %A %u:%g %y'"
		before := s.Sh(m, inLayered+describe)
		require.Equal(m, "EXDEV\n"+before, s.Sh(m, inLayered+"rename old new; "+describe))
		require.Equal(m, 20, strings.Count(before, "/file"))
	})
}

func TestUnderAnotherListenerASessionWorksWithoutLifts(t *testing.T) {
	onEachMachine(t, func(m machine) {
		// As WSL does. The daemon inherits the filter from this test's thread, which ends with it.
		allow := unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}
		listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER,
			uintptr(unsafe.Pointer(&unix.SockFprog{Len: 1, Filter: &allow})))
		require.Zero(m, errno)
		defer unix.Close(int(listener))
		m.save("/srv/layered/old/file", "text\n")
		require.Equal(m, "EXDEV\ntext\n", m.openLayered("").Sh(m, inLayered+"rename old new; rename old/file file; cat file"))
	})
}
