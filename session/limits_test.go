package session

import (
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/cgroupfs"
	"a13n-sandbox/session/internal/cgroup"
)

func TestProbeCgroupsNamesEachLimitThatIsMissing(t *testing.T) {
	available, detail := ProbeCgroups()
	machine, all := cgroup.Discover().Foresee(), true
	for r := range cgroupfs.ResourceCount {
		if err := machine.Check(r); err != nil {
			all = false
			require.Contains(t, detail, r.String())
			require.Contains(t, detail, err.Error())
		}
	}
	require.Equal(t, all, available)
	require.NotEmpty(t, detail)
}
