package cgroup

import (
	"os"
	"path/filepath"
	"testing"

	"a13n-sandbox/proto/cgroupfs"

	"github.com/stretchr/testify/require"
)

func TestAControllerThatIsNotHandedDownIsNamed(t *testing.T) {
	home := cgroupfs.Group{Path: t.TempDir(), V2: true}
	for name, content := range map[string]string{"cgroup.controllers": "cpuset memory pids\n", "cgroup.procs": "", "cgroup.subtree_control": ""} {
		require.NoError(t, os.WriteFile(filepath.Join(home.Path, name), []byte(content), 0o644))
	}
	require.NoError(t, check(home, cgroupfs.Memory))
	require.NoError(t, check(home, cgroupfs.CPUTime), "it needs no controller")
	require.ErrorContains(t, check(home, cgroupfs.CPURate), "lacks the cpu controller")
	require.ErrorContains(t, check(cgroupfs.Group{}, cgroupfs.Processes), "mount cgroup2")
}
