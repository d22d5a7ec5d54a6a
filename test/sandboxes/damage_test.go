//go:build linux

package sandboxes

import (
	"crypto/sha256"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// plant makes the container of a sandbox by hand, with sound labels but for one.
func (u user) plant(label string) string {
	name := u.name("odd-")
	hash := sha256.Sum256([]byte(name))
	arguments := []string{"create", "--network=none", fmt.Sprintf("--name=a13n-sandbox-%s-%x", name, hash[:6])}
	for _, label := range []string{
		"format=1", "name=" + name, "id=sandbox-" + name, "created=2026-01-01T00:00:00Z", `spec={"preset":"blank","home_mount":"none","network":"none"}`, label,
	} {
		arguments = append(arguments, "--label=a13n-sandbox."+label)
	}
	container := u.engine(append(arguments, harness.ImageName())...)
	u.t.Cleanup(func() {
		if len(u.containers(name)) > 0 {
			u.engine("rm", "--volumes", container)
		}
	})
	return name
}

func (u user) checkpointImages(id string) string {
	u.t.Helper()
	return u.engine("images", "--all", "--quiet", "--filter=label=a13n-sandbox.id="+id)
}

func TestASandboxThatCannotBeReadHindersNoOther(t *testing.T) {
	u := newUser(t)
	later, badSpec, noID := u.plant("format=3"), u.plant("spec={"), u.plant("id=")

	name, twin := u.create(), u.name("twin-")
	u.run("fork", name, twin)
	require.Empty(t, u.listed(twin).Error)
	u.run("delete", "--yes", name, twin)
	u.refused("there is no sandbox", "delete", "--yes", name)

	table := u.try("list")
	require.Zero(t, table.code)
	for odd, cause := range map[string]string{later: "takes a later a13n-sandbox", badSpec: "are damaged", noID: "are damaged"} {
		require.Contains(t, u.listed(odd).Error, cause)
		require.Regexp(t, odd+` +unusable +\? `, table.stdout)
		require.Regexp(t, odd+".*"+cause, table.stderr)
		u.refused(cause, "exec", odd, "--", "true")
		u.refused(cause, "reset", "--yes", odd)
		u.refused("exists", "create", odd, "--network=none")
	}

	u.refused("takes a later a13n-sandbox", "delete", "--yes", badSpec, later)
	u.run("delete", "--yes", badSpec, noID)
	require.Empty(t, u.containers(badSpec))
	require.Empty(t, u.containers(noID))
	require.Len(t, u.containers(later), 1)
}

func TestAListOutlastsTheRemovalsOfOtherClients(t *testing.T) {
	u := newUser(t)
	name := u.plant("format=1")
	// Each of the first five lists has a container that is gone when it is inspected.
	busy := u.throughEngine(`if [ "$1 $2" = "container ls" ] && echo >>lists && [ $(wc -l <lists) -le 5 ]; then echo "removed-$$"; fi`)
	require.NotNil(t, busy.listed(name))

	broken := u.throughEngine(`case "$1 $2" in "container ls") echo same; exit ;; "container inspect") echo cannot inspect >&2; exit 1 ;; esac`)
	broken.refused("cannot inspect", "list")
}

func TestAFailedDeleteLeavesWhatCanBeListedAndDeleted(t *testing.T) {
	u := newUser(t)
	failing := u.throughEngine(`if [ "$1" = rmi ]; then echo image is busy >&2; exit 1; fi`)
	name := u.create()
	u.run("checkpoint", name)
	id := u.listed(name).ID

	for range 2 {
		failing.refused("image is busy", "delete", "--yes", name)
		require.Contains(t, u.listed(name).Error, "delete it again")
	}
	u.refused("delete it again", "exec", name, "--", "true")

	u.run("delete", "--yes", name)
	require.Empty(t, u.containers(name))
	require.Empty(t, u.checkpointImages(id))
}

func TestAFailedForkLeavesNoCheckpointUnlisted(t *testing.T) {
	u := newUser(t)
	name, twin := u.create(), u.name("twin-")
	failing := u.throughEngine(`case "$1" in start | rmi) echo "no $1 today" >&2; exit 1 ;; esac`)
	failing.refused("no start today", "fork", name, twin)
	left := u.listed(twin)
	require.NotNil(t, left)
	u.run("delete", "--yes", twin)
	require.Empty(t, u.checkpointImages(left.ID))
}
