//go:build linux

package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/procfs"
)

// Gateways returns the PIDs of a daemon's egress gateways.
func Gateways(daemon int) (pids []int) {
	for _, p := range procfs.Processes() {
		if p.Parent == daemon && p.CommandLine == "a13n-envd session-gateway" {
			pids = append(pids, p.PID)
		}
	}
	return pids
}

// OnlyGateway returns the PID of a daemon's one gateway.
func OnlyGateway(t testing.TB, daemon int) int {
	t.Helper()
	pids := Gateways(daemon)
	require.Len(t, pids, 1, "the daemon's gateways")
	return pids[0]
}

// RequireNoRights asks the kernel about every thread of a gateway, and returns the UID that they have on this machine.
func RequireNoRights(t testing.TB, gateway, daemon int) (uid int) {
	t.Helper()
	const none = "0000000000000000"
	process := fmt.Sprintf("/proc/%d/", gateway)
	uid, err := strconv.Atoi(strings.Fields(procfs.Status(process)["Uid"])[0])
	require.NoError(t, err)
	require.Equal(t, "envd-gateway", procfs.Status(process)["Name"])
	inherited, err := strconv.Atoi(procfs.Status(fmt.Sprint("/proc/", daemon))["Seccomp_filters"])
	require.NoError(t, err)
	// The thread that confined the others keeps the old root until it has ended.
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		threads, _ := filepath.Glob(process + "task/*")
		require.NotEmpty(t, threads)
		for _, thread := range threads {
			status := procfs.Status(thread)
			for field, want := range map[string]string{
				"Uid":    fmt.Sprintf("%[1]d\t%[1]d\t%[1]d\t%[1]d", uid),
				"CapInh": none, "CapPrm": none, "CapEff": none, "CapBnd": none, "CapAmb": none,
				"NoNewPrivs": "1", "Seccomp": "2", "Seccomp_filters": strconv.Itoa(inherited + 1),
			} {
				assert.Equal(t, want, status[field], field)
			}
			for _, directory := range []string{"/root", "/cwd", "/cwd/.."} {
				entries, err := os.ReadDir(thread + directory)
				assert.NoError(t, err)
				assert.Empty(t, entries, directory)
			}
		}
	}, Patience, Patience/1000)
	for _, target := range procfs.Descriptors(gateway) {
		require.Regexp(t, `^(socket|pipe|anon_inode):`, target, "it has no file open")
	}
	return uid
}
