//go:build linux

package native

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/users"
)

func TestATarStreamIsCopiedAsItsSourceWouldBe(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Range)
	u.Run("create", "box", "--image", busyBox(t, imagetest.Config{}))
	u.Sh("box", "mkdir from; echo text >from/file; ln from/file from/twin; ln -s file from/link")
	unpack := func(stream, directory string) string {
		cmd := u.Command("cp", "-", "box:"+directory)
		cmd.Stdin = strings.NewReader(stream)
		said, err := cmd.CombinedOutput()
		require.Equal(t, len(said) > 0, err != nil, "%s", said)
		return string(said)
	}

	require.Empty(t, unpack(u.Run("cp", "box:from", "-"), "whole"))
	require.Equal(t, "text\n2\n", u.Sh("box", "cat whole/from/link; stat -c %h whole/from/twin"))
	require.Empty(t, unpack(u.Run("cp", "box:from/.", "-"), "contents"))
	require.Empty(t, unpack(u.Run("cp", "box:from/file", "-"), "one"))
	compressed := u.Sh("box", "tar c from | gzip")
	require.Empty(t, unpack(compressed, "gzip"))
	require.Equal(t, "text\ntext\ntext\n", u.Sh("box", "cat contents/file one/file gzip/from/file"))
	require.Contains(t, unpack(compressed[:len(compressed)/2], "cut"), "unexpected EOF")
	require.Contains(t, unpack("\xfd7zXZ\x00", "xz"), "unxz")

	reader, writer, err := os.Pipe()
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, reader.Close())
	for _, args := range [][]string{{"cp", "box:/bin", "-"}, {"export", "box", "-"}} {
		unread := u.Command(args...)
		unread.Stdout = writer
		require.EqualError(t, unread.Run(), "exit status 141", args)
	}
}
