//go:build linux

package upgrade

import (
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

func TestAnAuditLogPrintsWhole(t *testing.T) {
	u, log := newUser(t), read(t, "testdata/audit.log")
	u.write("audit.log", log)
	u = u.ordinary()
	require.Equal(t, read(t, "testdata/audit.txt"), u.run("audit", "audit.log"))
	require.Equal(t, log, u.run("audit", "--json", "audit.log"))
}

func TestAnOverlayArchiveImportsWhole(t *testing.T) {
	harness.NeedNamespaces(t)
	u := newUser(t)
	for _, name := range []string{"kept", "edited", "removed", "replaced/old"} {
		u.write(name, "before\n")
	}
	u.write("overlay.tar", read(t, "testdata/overlay.tar"))
	u = u.ordinary()

	// The second run reads what the first wrote back.
	for range 2 {
		require.Equal(t, `d 755 empty
d 755 replaced
f 644 edited
f 644 kept
f 644 replaced/new
f 644 é and space
f 750 tool
f 750 twin
l 777 link
after
before
new
wide
ran
one file
`, u.run("do", "--payload", ".", "--sync-tar", "overlay.tar", "--", "sh", "-ec", `
find . -mindepth 1 ! -name overlay.tar -printf '%y %m %P\n' | LC_ALL=C sort
cat edited link replaced/new 'é and space'; ./tool; test tool -ef twin; echo one file`))
	}
}
