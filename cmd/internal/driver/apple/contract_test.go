//go:build linux

package apple

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/driver/drivertest"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
	"a13n-sandbox/test/programs"
)

func openDriver() sandbox.Driver { return New(userconfig.Config{}) }

func TestMain(m *testing.M) { drivertest.Main(m, openDriver) }

// useStandIn puts it and a daemon on the PATH.
func useStandIn(t *testing.T) {
	if os.Geteuid() != 0 {
		require.NotEqual(t, "true", os.Getenv("CI"), "needs root")
		t.Skip("needs root")
	}
	drivertest.UseDaemon(t)
	bin := t.TempDir()
	require.NoError(t, programs.Build(bin, "a13n-sandbox/test/standin/container"))
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
}

// newMac gives t a service and a user of its own, and removes the containers that a failure leaves.
func newMac(t *testing.T) {
	t.Setenv("CONTAINER_STANDIN", t.TempDir())
	t.Setenv("XDG_DATA_HOME", t.TempDir())
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	p := standIn(t)
	t.Cleanup(func() {
		ctx, cancel := sandbox.Regardless(t.Context())
		defer cancel()
		_, err := p.run(ctx, "system", "start")
		require.NoError(t, err)
		left, err := p.list(ctx)
		require.NoError(t, err)
		for name := range left {
			require.NoError(t, p.remove(ctx, name))
		}
	})
}

func standIn(t *testing.T) program {
	p, err := findProgram()
	require.NoError(t, err)
	return p
}

func running(t *testing.T) (names []string) {
	printed, err := standIn(t).run(t.Context(), "list", "--format", "json")
	require.NoError(t, err)
	containers, err := parseList(printed)
	require.NoError(t, err)
	for name := range containers {
		names = append(names, name)
	}
	return names
}

func stored(t *testing.T) []string {
	matching := func(variable, pattern string) []string {
		paths, err := filepath.Glob(filepath.Join(os.Getenv(variable), pattern))
		require.NoError(t, err)
		return paths
	}
	return slices.Concat(matching("CONTAINER_STANDIN", "containers/*"), matching("CONTAINER_STANDIN", "images/*checkpoint*"),
		matching("XDG_DATA_HOME", "a13n-sandbox/apple/sandboxes/*"))
}

func TestWithTheStandIn(t *testing.T) {
	useStandIn(t)
	for name, test := range map[string]func(*testing.T){
		"TheContract": func(t *testing.T) {
			drivertest.Run(t, drivertest.Subject{Open: openDriver, Depth: drivertest.OnePath, Running: running, Stored: stored})
		},
		"TheStandInHasTheTraps":                           theStandInHasTheTraps,
		"AStoppedServiceIsNoEmptyList":                    aStoppedServiceIsNoEmptyList,
		"AKernelWithoutNftablesRunsNoCommandUnderAPolicy": aKernelWithoutNftablesRunsNoCommandUnderAPolicy,
		"ASlowBootAndTheOlderJSONWork":                    aSlowBootAndTheOlderJSONWork,
		"AHomeMountHasNoneOfOurFolders":                   aHomeMountHasNoneOfOurFolders,
		"ARemovedContainerComesBackFromACheckpoint":       aRemovedContainerComesBackFromACheckpoint,
	} {
		t.Run(name, func(t *testing.T) {
			newMac(t)
			test(t)
		})
	}
}
