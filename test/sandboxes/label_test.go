//go:build linux

package sandboxes

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLabelsFilterTheListAndATarStreamIsCopied(t *testing.T) {
	u := newUser(t)
	name := u.create("--label=team=a=b", "--label=marked")
	require.Contains(t, u.run("list", "--label=team=a=b", "--label=marked"), name)
	require.Contains(t, u.run("list", "--label=team"), name)
	require.NotContains(t, u.run("list", "--label=team=a"), name)
	u.refused("given twice", "create", u.name("twice-"), "--label=a=1", "--label=a=2")

	u.sh(name, "mkdir from; echo text >from/file")
	unpack := u.command("cp", "-", name+":to")
	unpack.Stdin = bytes.NewBufferString(u.run("cp", name+":from", "-"))
	output, err := unpack.CombinedOutput()
	require.NoError(t, err, string(output))
	require.Equal(t, "text\n", u.sh(name, "cat to/file"))
}
