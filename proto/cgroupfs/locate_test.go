package cgroupfs

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestLocateFindsTheOwnCgroupUnderItsMount(t *testing.T) {
	const unified = "30 23 0:26 / /sys/fs/cgroup rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate\n"
	inV2 := func(path string) Set { return Set{{path, true}, {path, true}, {path, true}, {path, true}} }
	for name, c := range map[string]struct {
		memberships, mounts string
		want                Set
	}{
		"a service":               {"0::/system.slice/a:b.service\n", unified, inV2("/sys/fs/cgroup/system.slice/a:b.service")},
		"a container":             {"0::/\n", unified, inV2("/sys/fs/cgroup")},
		"outside the namespace":   {"0::/../other\n", unified, Set{}},
		"nothing mounted":         {"0::/\n", "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n", Set{}},
		"a mount with a space":    {"0::/a\n", `30 23 0:26 / /my\040groups rw - cgroup2 none rw`, inV2("/my groups/a")},
		"a mount of another part": {"0::/a\n", "30 23 0:26 /b /sys/fs/cgroup rw - cgroup2 none rw\n", Set{}},
		"v1 in a container, with pids left to v2 and memory not mounted": {
			"4:cpu,cpuacct:/docker/1\n3:memory:/docker/1\n0::/x\n",
			"31 23 0:27 /docker/1 /cg/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n" +
				"32 23 0:28 / /cg/cpuset ro - cgroup cgroup rw,cpuset\n" +
				"33 23 0:29 / /cg/unified ro - cgroup2 cgroup2 rw\n",
			Set{Processes: {"/cg/unified/x", true}, CPUTime: {"/cg/cpu,cpuacct", false}, CPURate: {"/cg/cpu,cpuacct", false}},
		},
	} {
		require.Equal(t, c.want, locate(c.memberships, c.mounts).Groups, name)
	}
}
