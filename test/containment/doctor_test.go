//go:build linux

package containment

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

const available, missing, unknown = eipv1.Availability_AVAILABLE, eipv1.Availability_MISSING, eipv1.Availability_UNKNOWN

// withTools leaves on PATH only these scripts, so that no real engine is asked.
func (c *caller) withTools(scripts map[string]string) {
	for name, script := range scripts {
		c.write("bin/"+name, "#!/bin/sh\n"+script)
	}
	c.env = append(c.env, "PATH="+c.path("bin"))
}

func (c *caller) requireStates(got outcome, want map[string]eipv1.Availability_Enum) map[string]*eipv1.Facility {
	c.t.Helper()
	require.Zero(c.t, got.code, got.stderr)
	report, found := new(eipv1.FacilityReport), map[string]*eipv1.Facility{}
	require.NoError(c.t, wire.UnmarshalJSON([]byte(got.stdout), wire.Newest, report))
	for _, f := range report.GetFacilities() {
		found[f.GetName()] = f
		assert.NotEmpty(c.t, f.GetDetail(), f.GetName())
		assert.Equal(c.t, f.GetState() == missing, f.GetRemedy() != "", "only what is missing has a remedy: %v", f)
	}
	for name, state := range want {
		assert.Equal(c.t, state, found[name].GetState(), "%s: %v", name, found[name])
	}
	return found
}

func TestDoctorsThreeStates(t *testing.T) {
	for _, ordinary := range []bool{true, false} {
		c := newCaller(t, ordinary)
		c.withTools(map[string]string{"docker": "echo 28.0.1", "podman": `printf 'odd\033[2J\nfailure' >&2; exit 1`})
		found := c.requireStates(c.run("doctor", "--json"), map[string]eipv1.Availability_Enum{
			"namespaces": available, "overlay": available, "seccomp": available, "egress": available,
			"docker": available, "podman": unknown, "devcontainer": missing,
			"native_driver": available, "container_driver": missing, "apple_driver": missing,
			"untrusted": available, "linux_compatibility": available, "project_reproducibility": missing, "untrusted_windows": missing,
		})
		limited := c.run("do", "--pids", "64", "--memory", "1g", "--cpus", "1", "--", "true")
		require.Equal(t, limited.code == 0, found["cgroups"].GetState() == available, "doctor agrees with do")
		require.Equal(t, ordinary, found["native_users"].GetState() == missing, "the PATH has no newuidmap")
		require.Contains(t, found, "native_limits")

		c.withTools(map[string]string{"docker": "echo 'Cannot connect to the Docker daemon' >&2; exit 1"})
		table := c.output("doctor")
		require.Regexp(t, `(?m)^seccomp +available `, table)
		require.Regexp(t, `(?m)^docker +missing .*\n +remedy: start the Docker engine`, table)
		require.Regexp(t, `(?m)^podman +unknown +exit status 1 odd \[2J failure$`, table)
		require.Empty(t, c.list(c.temporary))
	}
}

func TestWithoutNamespacesTheRestIsUnknownAndDoRefuses(t *testing.T) {
	c := newCaller(t, true)
	// The limit holds only in the user namespace that the test makes for it.
	const script = `echo 0 >/proc/sys/user/max_mnt_namespaces && PATH=/nonexistent exec "$@"`
	without := func(args ...string) outcome {
		return c.finish(c.command(true, "unshare", append([]string{"--map-root-user", "sh", "-c", script, "sh", harness.Binary(t, "a13n-sandbox")}, args...)...))
	}
	found := c.requireStates(without("doctor", "--json"), map[string]eipv1.Availability_Enum{
		"namespaces": missing, "overlay": unknown, "egress": unknown, "seccomp": available, "untrusted": missing, "linux_compatibility": available,
	})
	require.Contains(t, found["namespaces"].GetRemedy(), "user.max_mnt_namespaces")

	got := without("do", "--user", "root", "--", "echo", "ran")
	require.Equal(t, 125, got.code)
	require.Empty(t, got.stdout)
	require.Contains(t, got.stderr, "doctor")
}

func TestWithoutTheDaemonTheKernelsFacilitiesAreUnknown(t *testing.T) {
	c := newCaller(t, true)
	c.withTools(nil)
	alone := c.temporary + "/a13n-sandbox"
	require.NoError(t, os.Link(harness.Binary(t, "a13n-sandbox"), alone))
	c.requireStates(c.finish(c.command(true, alone, "doctor", "--json")), map[string]eipv1.Availability_Enum{
		"namespaces": unknown, "overlay": unknown, "cgroups": unknown, "seccomp": unknown, "docker": missing,
		"untrusted": missing, "linux_compatibility": missing,
	})
}
