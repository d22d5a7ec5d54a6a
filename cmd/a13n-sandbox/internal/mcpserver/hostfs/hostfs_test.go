//go:build unix

package hostfs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// offer returns a writable folder, and the directory that has only it.
func offer(t *testing.T) (_ Folders, outside string) {
	outside = t.TempDir()
	require.NoError(t, os.MkdirAll(outside+"/folder/sub", 0o755))
	folders, err := Open(Offer{outside + "/folder", true})
	require.NoError(t, err)
	t.Cleanup(folders.Close)
	return folders, outside
}

func TestADestinationIsWhereItsLinksLead(t *testing.T) {
	folders, _ := offer(t)
	for link, target := range map[string]string{"door": "sub", "up": "..", "dangling": "../absent"} {
		require.NoError(t, os.Symlink(target, filepath.Join(folders[0].Path, link)))
	}
	for name, want := range map[string]string{"door": "sub", "door/new/deep": "sub/new/deep", "up": "", "up/new": "", "dangling/new": ""} {
		place, err := Place{folders[0], name}.Destination(true)
		require.Equal(t, want, place.Name, name)
		require.Equal(t, want == "", err != nil, name)
	}
}

func TestAFIFOIsRefusedAtOnce(t *testing.T) {
	folders, _ := offer(t)
	place, _ := folders.Locate("fifo")
	require.NoError(t, unix.Mkfifo(place.String(), 0o600))
	_, _, err := place.OpenFile()
	require.ErrorContains(t, err, "neither a file nor a directory")
}

func TestAHomeIsKnownByAnyName(t *testing.T) {
	_, outside := offer(t)
	link := t.TempDir() + "/home"
	require.NoError(t, os.Symlink(outside+"/folder", link))
	t.Setenv("HOME", link)
	for directory, want := range map[string]bool{"/": true, outside: true, outside + "/folder": true, link: true, link + "/sub": false} {
		require.Equal(t, want, HoldsHome(directory), directory)
	}
}

func TestEveryLinkOnTheWayCountsAsPartOfAFile(t *testing.T) {
	folders, outside := offer(t)
	require.NoError(t, os.WriteFile(outside+"/real", nil, 0o600))
	for link, target := range map[string]string{
		"direct": "real", "loop": "loop", "dangling": "folder/absent",
		"folder/hop": "../real", "chained": outside + "/folder/hop",
		"folder/up": "..", "through": "folder/up/real", "down": "folder/sub", "away": "/",
	} {
		require.NoError(t, os.Symlink(target, filepath.Join(outside, link)))
	}
	for name, want := range map[string]bool{
		"real": false, "direct": false, "loop": false, "absent/below": false,
		"folder": true, "folder/absent/below": true, "folder/hop": true, "chained": true, "through": true, "dangling": true,
		"down/../token": true, "away/../folder/token": true,
	} {
		require.Equal(t, want, folders.CanChange(outside+"/"+name), name)
	}
	require.False(t, folders.CanChange(""))
}

func TestOfAHomesDotFoldersOnlyTheRepositoriesBelowThemAreOfferedUnasked(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	for _, repository := range []string{".cursor", ".cursor/worktrees/app"} {
		require.NoError(t, os.MkdirAll(filepath.Join(home, repository, ".git"), 0o755))
	}
	for name, isOffered := range map[string]bool{
		".": false, ".ssh": false, ".cursor": false, ".cursor/worktrees": false, ".cursor/worktrees/app": true, ".cursor/worktrees/app/src": true, "app/.config": true,
	} {
		require.Equal(t, isOffered, WhyNoDefault(filepath.Join(home, name)) == "", name)
	}
}
