package confine

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestOnlyNeededSettingsThatAllMayReadAreShown(t *testing.T) {
	defer unix.Umask(unix.Umask(0))
	etc := t.TempDir()
	write := func(name, content string, mode os.FileMode) string {
		file := filepath.Join(etc, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(file), 0o755))
		require.NoError(t, os.WriteFile(file, []byte(content), mode))
		return file
	}
	write("java-21/security/java.security", "", 0o644)
	write("pip.conf", "", 0o644)
	write("hosts", "", 0o640)
	password, git := write("java-21/jmxremote.password", "", 0o600), write("gitconfig", "[init]\ndefaultBranch = main\n", 0o644)
	shown, private, err := PublicSettings(etc)
	require.NoError(t, err)
	require.Equal(t, []string{etc + "/java-21", git}, shown)
	require.Equal(t, []string{password}, private)

	for _, leaking := range []string{`[url "https://me:abc@git.test/"]`, "[http]\nextraHeader = X-Key: abc"} {
		write("gitconfig", leaking, 0o644)
		shown, _, err = PublicSettings(etc)
		require.NoError(t, err)
		require.NotContains(t, shown, git)
	}
}

func TestAMaskCannotCoverAMount(t *testing.T) {
	for _, masked := range []string{"/a", "/a/b"} {
		mounts := Plan(View{Root: ReadOnlyRoot, Binds: []Bind{{Source: "/c", Target: "/a/b", ReadOnly: true}}})
		require.ErrorContains(t, AssignMasks(mounts, []*eipv1.Mask{{Path: masked}}), "/a/b is mounted")
	}
}

func TestThe32BitTablesHaveTheSameRules(t *testing.T) {
	for arch, call := range map[uint32]struct{ mount, clone, ioctl, socket, keyctl uint32 }{
		unix.AUDIT_ARCH_I386: {21, 120, 54, 359, 288},
		unix.AUDIT_ARCH_ARM:  {21, 120, 54, 281, 311},
	} {
		require.Equal(t, []uint32{denied, denied, allowed, denied, denied, noFamily, allowed, unknown, unknown}, []uint32{
			verdict(t, arch, call.mount, 0, 0), verdict(t, arch, unix.SYS_FSOPEN, 0, 0),
			verdict(t, arch, call.clone, 0, 0), verdict(t, arch, call.clone, unix.CLONE_NEWUSER, 0),
			verdict(t, arch, call.ioctl, 0, unix.TIOCSTI),
			verdict(t, arch, call.socket, unix.AF_VSOCK, 0), verdict(t, arch, call.socket, unix.AF_INET, 0),
			verdict(t, arch, call.keyctl, 0, 0), verdict(t, arch, unix.SYS_IO_URING_SETUP, 0, 0),
		})
	}
}
