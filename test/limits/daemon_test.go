//go:build linux

package limits

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/pen"
)

func TestWithoutLimitsNoCgroupIsTouched(t *testing.T) {
	s, p := asRoot.open(t, "")
	s.Spawn(t, sh("sleep 600", wallTime(600_000)))
	require.Empty(t, p.Holds("*"))
}

func TestALimitThatCannotBeEnforcedIsRefused(t *testing.T) {
	const readOnly = `for m in $(awk '$3 ~ /^cgroup/ {print $2}' /proc/mounts); do mount -o remount,bind,ro $m; done`
	for _, c := range []struct {
		name, words string
		config      func(*testing.T, *pen.Pen) harness.Config
	}{
		{"read-only, as in a container", "writable-cgroups", func(t *testing.T, p *pen.Pen) harness.Config {
			return penned(t, p, harness.Config{}, readOnly)
		}},
		{"not delegated", "uid ", func(*testing.T, *pen.Pen) harness.Config {
			return harness.Config{Ordinary: true}
		}},
		{"commands own the cgroups", "confine Sessions", func(t *testing.T, p *pen.Pen) harness.Config {
			p.Delegate(t)
			return penned(t, p, harness.Config{Ordinary: true})
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			config := c.config(t, pen.New(t))
			s := harness.Open(t, config)
			features := s.Descriptor().GetExecutionFeatures()
			require.False(t, features.GetProcessCountLimit() || features.GetMemoryBytesLimit() || features.GetCpuTimeLimit(), "%v", features)
			for _, limit := range roomy {
				requireRefused(t, s, sh("true", limit), eipv1.ErrorType_UNSUPPORTED, c.words)
			}
			require.Equal(t, "unlimited\n", s.Sh(t, "echo unlimited"))

			config.JSON = `{"confinement":{"limits":{"memory_bytes":100000000}}}`
			launch := harness.Prepare(t, config)
			_, err := client.Start(harness.Context(t), launch.Cmd, client.Options{})
			require.Error(t, err)
			require.Contains(t, launch.Log.String(), "memory_bytes cannot be enforced")
			require.Contains(t, launch.Log.String(), c.words)
		})
	}
}

func TestTheNextRunRemovesADeadDaemonsCgroupsAndNoOthers(t *testing.T) {
	live, p := asRoot.open(t, "")
	// Its cgroup is empty now, so only its lock protects it.
	live.Stdout(t, sh("true", roomy...))
	kept := p.Holds("a13n-envd-*")
	require.NotEmpty(t, kept)

	launch := harness.Prepare(t, penned(t, p, harness.Config{}))
	doomed, err := client.Start(live.Ctx, launch.Cmd, client.Options{})
	require.NoError(t, err)
	session, err := doomed.OpenSession(live.Ctx, client.SessionOptions{})
	require.NoError(t, err)
	_, err = session.ProcessStart(live.Ctx, &eipv1.ProcessStartParams{Request: sh("sleep 600", roomy...)})
	require.NoError(t, err)
	require.NoError(t, launch.Cmd.Process.Kill())
	require.Error(t, doomed.Close())
	require.NotEmpty(t, p.Holds("command-*"))

	harness.Open(t, penned(t, p, harness.Config{}))
	require.Equal(t, kept, p.Holds("a13n-envd-*"))
	require.Equal(t, "alive\n", live.Stdout(t, sh("echo alive", roomy...)))
}

func TestAnOperatorsCgroupWithALikeNameIsLeftAlone(t *testing.T) {
	p := pen.New(t)
	for _, directory := range p.Directories {
		require.NoError(t, os.Mkdir(directory+"/a13n-envd-pool", 0o755))
	}
	harness.Open(t, penned(t, p, harness.Config{}))
	require.Len(t, p.Holds("a13n-envd-pool"), len(p.Directories))
}

func TestAWritableMountOfTheCgroupsRulesLimitsOut(t *testing.T) {
	for _, readOnly := range []bool{false, true} {
		p := pen.New(t)
		p.Delegate(t)
		s := harness.Open(t, penned(t, p, harness.Config{
			Ordinary: true,
			Env:      []string{"A13N_ENVD_DEFAULT_WORKING_DIRECTORY=/"},
			JSON: fmt.Sprintf(`{"confinement":{"read_only_root":true,"mounts":[{"source":%q,"destination":"/tmp/shown","read_only":%t}]}}`,
				pen.MountPoint, readOnly),
		}))
		if readOnly {
			require.Equal(t, "limited\n", s.Stdout(t, sh("echo limited", roomy...)))
		} else {
			requireRefused(t, s, sh("true", roomy...), eipv1.ErrorType_UNSUPPORTED, "through the mount of "+pen.MountPoint)
		}
	}
}
