//go:build linux

package sandboxes

import (
	"os"
	"path/filepath"
	"syscall"

	"github.com/stretchr/testify/require"
)

func aHomeOfAnotherUIDCanBeUsed(u user) {
	t := u.t
	key := filepath.Join(u.home, "key")
	require.NoError(t, os.WriteFile(key, []byte("private\n"), 0o600))
	require.NoError(t, os.Chown(key, islander, islander))

	name := u.create("--home-mount=rw", "--yes")
	require.Contains(t, u.inspect(name, "{{.HostConfig.SecurityOpt}}"), "label=disable")
	u.run("checkpoint", name)
	u.run("rollback", "--yes", name, "1")
	require.Equal(t, "private\nchanged\nsandbox sandbox\n", u.sh(name, `
		echo changed >>/mnt/home/key; cat /mnt/home/key; touch /mnt/home/new ~/own /workspace/file
		sudo true; echo $(id -un) $(id -gn)`))
	made, err := os.Stat(filepath.Join(u.home, "new"))
	require.NoError(t, err)
	owner := made.Sys().(*syscall.Stat_t)
	require.Equal(t, []uint32{islander, islander}, []uint32{owner.Uid, owner.Gid})

	// As an engine does that maps IDs.
	mapping := u.throughEngine(`if [ "$1" = create ]; then shift; set -- create --env=A13N_ENVD_EXECUTION_UID=1 --env=A13N_ENVD_EXECUTION_GID=1 "$@"; fi`)
	mapping.refused("commands cannot read", "create", u.name("mapped-"), "--network=none", "--home-mount=ro", "--yes")
}
