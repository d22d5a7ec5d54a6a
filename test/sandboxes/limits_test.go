//go:build linux

package sandboxes

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func TestLimitsHaveDefaultsWhichAFlagLifts(t *testing.T) {
	u := newUser(t)
	limited, lifted, lax := u.name("limited-"), u.name("lifted-"), u.name("lax-")
	const askKernel = "cd /sys/fs/cgroup; cat pids.max memory.max 2>/dev/null || cat pids/pids.max memory/memory.limit_in_bytes"
	var machine unix.Sysinfo_t
	require.NoError(t, unix.Sysinfo(&machine))

	require.Regexp(t, `resources: memory [\d.]+ [GM]iB \(default\); processes 8192 \(default\)\n`, u.run("create", limited, "--network=none"))
	var pids, memory uint64
	_, err := fmt.Sscan(u.sh(limited, askKernel), &pids, &memory)
	require.NoError(t, err)
	require.EqualValues(t, 8192, pids)
	require.InDelta(t, 0.7, float64(memory)/float64(machine.Totalram*uint64(machine.Unit)), 0.06)

	require.Contains(t, u.run("create", lifted, "--network=none", "--memory=none", "--pids=none"), "resources: memory unlimited; processes unlimited\n")
	u.run("reset", "--yes", lifted)
	require.Regexp(t, `^max\n(max|\d{19})\n$`, u.sh(lifted, askKernel))

	// As an engine does whose kernel has no such controller.
	dropping := u.throughEngine(`for word; do shift; case $word in --memory*) ;; *) set -- "$@" "$word" ;; esac; done`)
	require.Contains(t, dropping.run("create", lax, "--network=none"), "memory unlimited, since this machine's cgroups cannot enforce the default; processes 8192")
}
