package mcpserver

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/hostfs"
)

func TestAPathIsGuardedWhereItLeadsAndNotWhereItSeemsTo(t *testing.T) {
	t.Chdir(t.TempDir())
	require.NoError(t, os.MkdirAll("folder/sub", 0o755))
	require.NoError(t, os.WriteFile("folder/token", nil, 0o600))
	require.NoError(t, os.Symlink("folder/sub", "link"))
	folders, err := hostfs.Open(hostfs.Offer{Path: "folder", Writable: true})
	require.NoError(t, err)
	defer folders.Close()

	require.True(t, folders.Shows(absolute("link/../token")))
	require.True(t, folders.CanChange(absolute("link/../token")))
	require.False(t, folders.CanChange(absolute("token")))
}

func TestAnAllowedImageIsOneThatTheAgentCannotReplace(t *testing.T) {
	directory := t.TempDir()
	t.Chdir(directory)
	require.NoError(t, os.Mkdir("folder", 0o755))
	folders, err := hostfs.Open(hostfs.Offer{Path: "folder", Writable: true})
	require.NoError(t, err)
	defer folders.Close()
	f := &flags{policy: policy{folders: folders}}

	f.Images = []string{"python:3.13", "host", "tar:root.tar"}
	require.NoError(t, f.settleImages())
	require.Equal(t, []string{"python:3.13", "host", "tar:" + directory + "/root.tar"}, f.Images)
	for reference, cause := range map[string]string{"tar:folder/root.tar": "could replace", "oci:folder": "could replace", "Two Words": "is no image"} {
		f.Images = []string{reference}
		require.ErrorContains(t, f.settleImages(), cause)
	}
}
