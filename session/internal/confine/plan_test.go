package confine

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/session/internal/link/linkpb"
)

// steps words the part of a plan that is at or below directory.
func steps(view View, directory string) (words []string) {
	for _, m := range Plan(view) {
		if !subpath.Within(directory, m.GetTarget()) {
			continue
		}
		word := fmt.Sprint(m.GetKind(), " ", m.GetTarget())
		if source := m.GetSource(); source != "" && source != m.GetTarget() {
			word += " from " + source
		}
		if m.GetReadOnly() {
			word += " ro"
		}
		if m.GetOwned() {
			word += " owned"
		}
		words = append(words, word)
	}
	return words
}

func TestEachViewStartsFromItsRoot(t *testing.T) {
	for first, view := range map[string]View{
		"BIND /":          {Root: WritableRoot},
		"BIND / ro":       {Root: ReadOnlyRoot},
		"TMPFS / ro":      {Root: SystemRoot, Overlays: []string{"/"}},
		"OVERLAY / owned": {Root: ReadOnlyRoot, Overlays: []string{"/"}},
		"OVERLAY /":       {Root: WritableRoot, Overlays: []string{"/"}},
	} {
		all := steps(view, "/")
		require.Equal(t, first, all[0])
		require.Subset(t, all, []string{"PROC /proc", "PROTECT /proc/sys", "HIDE /proc/kcore", "HIDE /sys", "TMPFS /dev ro", "TMPFS /tmp"}, first)
		require.Equal(t, view.Root != WritableRoot, slices.Contains(all, "TMPFS /run ro"), first)
		require.Equal(t, view.Root != WritableRoot, slices.Contains(all, "DIRECTORY /tmp/home owned"), first)
	}
}

func TestASystemRootShowsOnlySystemFilesAndReadOnly(t *testing.T) {
	settings, err := findSettings("/etc")
	require.NoError(t, err)
	for _, m := range Plan(View{Root: SystemRoot, Settings: settings}) {
		if m.GetKind() == linkpb.Mount_BIND {
			require.True(t, m.GetReadOnly(), m.GetSource())
			require.True(t, slices.ContainsFunc(SystemDirectories, func(system string) bool { return subpath.Within(system, m.GetSource()) }), m.GetSource())
			for _, secret := range []string{"/etc/shadow", "/etc/ssh", "/etc/ssl/private", "/etc/pki/tls/private", "/run/secrets"} {
				require.False(t, subpath.Within(m.GetSource(), secret), m.GetSource())
			}
		}
	}
}

func TestParentsAreMountedBeforeWhatLiesInThem(t *testing.T) {
	require.Equal(t, []string{
		"HIDE /a", "BIND /a/b", "OVERLAY /a/b/c owned", "HIDE /a/b/c/d", "BIND /a/b/c/d/e ro", "FILE /a/file",
	}, steps(View{
		Root:     ReadOnlyRoot,
		Hidden:   []string{"/a/b/c/d", "/a"},
		Overlays: []string{"/a/b/c"},
		Binds: []Bind{
			BindOf(&eipv1.Grant{Path: "/a/b/c/d/e", Access: eipv1.GrantAccess_READ_ONLY}, false),
			BindOf(&eipv1.Grant{Path: "/a/b", Access: eipv1.GrantAccess_READ_WRITE}, false),
		},
		Files: map[string][]byte{"/a/file": nil},
	}, "/a"))
}

func TestAnOverlayCoversTheBindAtItsPath(t *testing.T) {
	view := View{Root: ReadOnlyRoot, Overlays: []string{"/a"}, Binds: []Bind{{Source: "/b", Target: "/a"}}}
	require.Equal(t, []string{"OVERLAY /a from /b owned"}, steps(view, "/a"))
}

func TestSudoCannotReplaceTheDaemon(t *testing.T) {
	view := View{Root: WritableRoot, Executable: "/opt/envd", Binds: []Bind{{Source: "/opt", Target: "/opt"}}}
	require.Equal(t, []string{"BIND /opt", "PROTECT /opt/envd"}, steps(view, "/opt"))
}

func TestMountPointsBelowAreTheTopmost(t *testing.T) {
	var table strings.Builder
	for _, point := range []string{"/a", `/a/my\040disk`, `/a/my\040disk/inner`, "/a/b", "/a/b", "/ab"} {
		fmt.Fprintf(&table, "1 2 0:3 / %s rw - tmpfs tmpfs rw\n", point)
	}
	require.Equal(t, []string{"/a/b", "/a/my disk"}, topmostBelow(mountPointsIn(table.String()), "/a"))
}

func TestTheRemedyNamesTheSysctlInTheWay(t *testing.T) {
	for name, value := range map[string]string{
		"kernel/apparmor_restrict_unprivileged_userns": "1\n", "kernel/unprivileged_userns_clone": "0\n", "user/max_user_namespaces": "0\n",
	} {
		sysctls := fstest.MapFS{name: {Data: []byte(value)}}
		require.Contains(t, UserNamespaceRemedy(sysctls, 1000), strings.ReplaceAll(name, "/", "."))
		require.Empty(t, UserNamespaceRemedy(sysctls, 0), "root needs no user namespace")
	}
	require.Empty(t, UserNamespaceRemedy(fstest.MapFS{"kernel/apparmor_restrict_unprivileged_userns": {Data: []byte("0\n")}}, 1000))
}
