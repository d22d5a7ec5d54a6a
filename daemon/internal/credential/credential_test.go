package credential

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func fileOf(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestANewCredentialNeverHasTwoNames(t *testing.T) {
	directory := t.TempDir()
	events, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	require.NoError(t, err)
	defer unix.Close(events)
	_, err = unix.InotifyAddWatch(events, directory, unix.IN_DELETE)
	require.NoError(t, err)
	require.NoError(t, CreateIfAbsent(filepath.Join(directory, "token")))
	_, err = unix.Read(events, make([]byte, 4096))
	require.ErrorIs(t, err, unix.EAGAIN, "a kill before that deletion would have left the other name")
}

func TestReadTakesFilesAsEditorsSaveThem(t *testing.T) {
	longest := strings.Repeat("x", maxBytes)
	for content, want := range map[string]string{
		"abc \n\n": "abc", "\xff\xfea\x00b\x00c\x00\r\x00\n\x00": "abc",
		"abc": "abc", "abc\n": "abc", "abc\r\n": "abc", "\uFEFFabc\r\n": "abc", longest + "\r\n": longest,
	} {
		token, err := Read(fileOf(t, content))
		require.NoError(t, err)
		assert.Equal(t, want, token)
	}
}

func TestReadSaysWhatIsWrongWithoutQuotingIt(t *testing.T) {
	for content, want := range map[string]string{
		"": "is empty", "\n": "is empty", "s3cret\nx": "one line", "s3cret x": "one line", "s3cret\x00": "not UTF-8",
		"s3cret\xff": "not UTF-8", strings.Repeat("x", maxBytes+1): "more than 8192", strings.Repeat("x", maxBytes) + "\r\nx": "more than 8192",
	} {
		_, err := Read(fileOf(t, content))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

func TestReadTakesOnlyARegularFile(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Symlink("loop", dir+"/loop"))
	require.NoError(t, unix.Mkfifo(dir+"/fifo", 0o600))
	for name, want := range map[string]string{"loop": "too many levels", "fifo": "not a regular file", ".": "not a regular file", "absent": "no such file"} {
		_, err := Read(filepath.Join(dir, name))
		assert.ErrorContains(t, err, want)
	}
}

func TestReadFollowsARotatingKubernetesSecret(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Symlink("..data/token", dir+"/token"))
	require.NoError(t, os.Symlink(dir+"/token", dir+"/absolute"))
	for _, want := range []string{"first", "second"} {
		require.NoError(t, os.Symlink(filepath.Dir(fileOf(t, want)), dir+"/..next"))
		require.NoError(t, os.Rename(dir+"/..next", dir+"/..data"))
		for _, name := range []string{"/token", "/absolute"} {
			require.NoError(t, CreateIfAbsent(dir+name))
			token, err := Read(dir + name)
			require.NoError(t, err)
			assert.Equal(t, want, token)
		}
	}
}

func TestReadRefusesAnotherAccountsLink(t *testing.T) {
	if os.Geteuid() != 0 {
		require.NotEqual(t, "true", os.Getenv("CI"), "needs root")
		t.Skip("needs root, to give a link away")
	}
	dir := t.TempDir()
	require.NoError(t, os.Symlink(fileOf(t, "s3cret"), dir+"/theirs"))
	require.NoError(t, os.Lchown(dir+"/theirs", 1000, 1000))
	require.NoError(t, os.Symlink("theirs", dir+"/ours"))
	for _, name := range []string{"/theirs", "/ours"} {
		_, err := Read(dir + name)
		assert.ErrorContains(t, err, "/theirs is a symbolic link that belongs to uid 1000")
	}
}

func TestRacingCreatorsAgreeOnOnePrivateToken(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "token")
	tokens := make([]string, 8)
	var creators sync.WaitGroup
	for i := range tokens {
		creators.Go(func() {
			assert.NoError(t, CreateIfAbsent(path))
			tokens[i], _ = Read(path)
		})
	}
	creators.Wait()
	require.Regexp(t, "^[0-9a-f]{64}$", tokens[0])
	for _, token := range tokens {
		assert.Equal(t, tokens[0], token)
	}
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, entries, 1, "no draft is left")
}
