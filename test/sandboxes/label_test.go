//go:build linux

package sandboxes

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLabelsFilterTheList(t *testing.T) {
	u := newUser(t)
	name := u.create("--label=team=a=b", "--label=marked")
	require.Contains(t, u.run("list", "--label=team=a=b", "--label=marked"), name)
	require.Contains(t, u.run("list", "--label=team"), name)
	require.NotContains(t, u.run("list", "--label=team=a"), name)
	u.refused("given twice", "create", u.name("twice-"), "--label=a=1", "--label=a=2")
}
