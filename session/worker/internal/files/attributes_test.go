package files

import (
	"encoding/binary"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestPermissions(t *testing.T) {
	withEachStage(t, func(t *testing.T, f *fixture) {
		f.dropRoot()
		defer unix.Umask(unix.Umask(0o027))
		for _, test := range []struct {
			old        os.FileMode // 0 for a new file
			executable *bool
			want       os.FileMode
		}{
			{0, nil, 0o640},
			{0, new(false), 0o640},
			{0, new(true), 0o750},
			{0o666, nil, 0o666},
			{0o200, nil, 0o200},
			{0o755 | os.ModeSetuid, nil, 0o755},
			{0o604, new(true), 0o705},
			{0o744, new(true), 0o744},
			{0o775, new(false), 0o664},
		} {
			if test.old != 0 {
				f.put("f", "old", test.old)
			}
			result, err := f.WriteText(t.Context(), &eipv1.FileWriteTextParams{Path: f.path("f"), Mode: upsert, Text: "new", Executable: test.executable})
			require.NoError(t, err)
			require.Equal(t, test.want, f.perm("f"))
			require.Equal(t, test.want&0o111 != 0, result.GetInfo().GetExecutable())
			require.NoError(t, os.Remove(f.path("f")))
		}
	})
}

func TestReadOnlyFileIsNotReplaced(t *testing.T) {
	f := newFixture(t)
	f.dropRoot()
	f.put("f", "old\n", 0o444)
	f.put("source", "new\n", 0o644)
	_, copyErr := f.copy("source", "f", true)
	for _, err := range []error{f.write("f", upsert, "new"), f.write("f", appending, "new"), f.patch("f", "@@ -1 +1 @@\n-old\n+new\n"), copyErr} {
		requireFails(t, err, eipv1.ErrorType_DENIED, "permission denied")
	}
	require.Equal(t, "old\n", f.text("f"))
}

func TestFilesOfRoot(t *testing.T) {
	need(t, os.Geteuid() == 0, "root")
	const builders = 4200
	f := newFixture(t)
	f.put("public", "old", 0o644)
	f.put("private", "old", 0o600)
	f.put("closed/open", "old", 0o666)
	require.NoError(t, os.Chown(f.put("shared", "old", 0o660), 0, builders))
	f.dropRoot(builders)

	requireFails(t, f.write("public", upsert, "new"), eipv1.ErrorType_DENIED, "permission denied")
	requireFails(t, f.write("closed/open", upsert, "new"), eipv1.ErrorType_DENIED, "is not writable")
	_, err := f.read(f.path("private"), 0, 1, 1)
	requireFails(t, err, eipv1.ErrorType_DENIED, "permission denied")

	require.NoError(t, f.write("shared", replace, "new"))
	require.EqualValues(t, builders, f.stat("shared").Gid)
	require.Equal(t, os.FileMode(0o660), f.perm("shared"))
}

// aclGranting returns user::rw-, user:uid:rw-, group::r--, mask::rw-, other::--- in the kernel's form.
func aclGranting(uid uint32) []byte {
	const noID = ^uint32(0)
	acl := binary.LittleEndian.AppendUint32(nil, 2)
	for _, entry := range [][3]uint32{{0x01, 6, noID}, {0x02, 6, uid}, {0x04, 4, noID}, {0x10, 6, noID}, {0x20, 0, noID}} {
		acl = binary.LittleEndian.AppendUint32(acl, entry[0]|entry[1]<<16)
		acl = binary.LittleEndian.AppendUint32(acl, entry[2])
	}
	return acl
}

func TestACLsAndExtendedAttributes(t *testing.T) {
	withEachStage(t, func(t *testing.T, f *fixture) {
		extended := func(name string) map[string][]byte { return readAttributes(f.path(name), nil).extended }
		f.put("plain", "old", 0o640)
		own := f.put("own", "old", 0o640)
		need(t, unix.Setxattr(own, accessACL, aclGranting(4100), 0) == nil && unix.Setxattr(own, "user.tag", []byte("x"), 0) == nil,
			"a file system with ACLs and extended attributes")
		require.NoError(t, unix.Setxattr(f.dir, "system.posix_acl_default", aclGranting(4101), 0))

		for _, name := range []string{"new", "plain", "own"} {
			require.NoError(t, f.write(name, upsert, "new"))
		}
		require.Equal(t, map[string][]byte{accessACL: aclGranting(4101)}, extended("new"))
		require.Equal(t, map[string][]byte{accessACL: aclGranting(4100), "user.tag": []byte("x")}, extended("own"))
		require.Empty(t, extended("plain"))
	})
}
