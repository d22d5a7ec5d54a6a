package mcpserver

import (
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
)

func modestPolicy() *policy {
	return &policy{Ceiling: sandbox.Ceiling{
		Home: sandbox.HomeNone, Presets: []string{"blank"}, Hosts: []string{"one.test", "api.test"}, MemoryBytes: 1 << 30, Millicores: 1000, PIDs: 100,
		Secrets: []sandbox.Secret{{Name: "TOKEN", Hosts: []string{"api.test"}}},
	}}
}

func made(spec sandbox.Spec) *sandbox.Sandbox {
	return &sandbox.Sandbox{Record: sandbox.Record{Spec: spec}}
}

func TestAGrantHasWhatWasAskedAndTheCeilings(t *testing.T) {
	p := modestPolicy()
	spec, err := p.grant(sandbox.Spec{PIDs: 64}, reach{})
	require.NoError(t, err)
	require.Equal(t, sandbox.Spec{Preset: "blank", Home: "none", Network: "none", MemoryBytes: 1 << 30, Millicores: 1000, PIDs: 64, MadeBy: "mcp"}, spec)

	spec, err = p.grant(sandbox.Spec{}, reach{Secrets: []string{"TOKEN", "TOKEN"}})
	require.NoError(t, err)
	require.Equal(t, sandbox.NetworkListed, spec.Network)
	require.Equal(t, p.Secrets, spec.Secrets)
}

func TestAnExistingSandboxMustFitInEveryWay(t *testing.T) {
	p := modestPolicy()
	fitting, err := p.grant(sandbox.Spec{}, reach{AllowHosts: []string{"one.test"}, Secrets: []string{"TOKEN"}})
	require.NoError(t, err)
	require.NoError(t, p.admit(made(fitting)))
	for _, c := range []struct {
		flag   string
		change func(*sandbox.Spec)
	}{
		{"--allow-sandbox", func(s *sandbox.Spec) { s.MadeBy = "" }},
		{"--allow-preset", func(s *sandbox.Spec) { s.Preset = "/some/file" }},
		{"--allow-image", func(s *sandbox.Spec) { s.Image = "host" }},
		{"--allow-home-mount", func(s *sandbox.Spec) { s.Home = sandbox.HomeReadOnly }},
		{"--allow-network", func(s *sandbox.Spec) { s.Network = sandbox.NetworkOpen }},
		{"--allow-network", func(s *sandbox.Spec) { s.Network = "" }},
		{"--allow-host", func(s *sandbox.Spec) { s.AllowHosts = []string{"two.test"} }},
		{"--secret", func(s *sandbox.Spec) { s.Secrets = []sandbox.Secret{{Name: "OTHER", Hosts: []string{"api.test"}}} }},
		{"--secret", func(s *sandbox.Spec) { s.Secrets = []sandbox.Secret{{Name: "TOKEN", Hosts: []string{"one.test"}}} }},
		{"--memory", func(s *sandbox.Spec) { s.MemoryBytes = 0 }},
		{"--cpus", func(s *sandbox.Spec) { s.Millicores++ }},
		{"--pids", func(s *sandbox.Spec) { s.PIDs++ }},
	} {
		spec := fitting
		c.change(&spec)
		require.ErrorContains(t, p.admit(made(spec)), c.flag)
	}
}

func TestAnEmptyListIsAnAbsentOne(t *testing.T) {
	p := modestPolicy()
	p.Network = sandbox.NetworkPublic
	for _, network := range []sandbox.Network{"", sandbox.NetworkNone, sandbox.NetworkOpen} {
		absent, err := p.grant(sandbox.Spec{}, reach{Network: network})
		require.NoError(t, err)
		empty, err := p.grant(sandbox.Spec{}, reach{Network: network, AllowHosts: []string{}, Secrets: []string{}})
		require.NoError(t, err)
		require.Equal(t, absent, empty)
	}
}

func TestAHomeMountIsOfTheServersOwnHome(t *testing.T) {
	p := modestPolicy()
	p.Home, p.HomeDirectory = sandbox.HomeReadWrite, "/home/mine"
	spec, err := p.grant(sandbox.Spec{Home: sandbox.HomeReadOnly}, reach{})
	require.NoError(t, err)
	require.Equal(t, "/home/mine", spec.HomeDirectory)
	require.NoError(t, p.admit(made(spec)))

	spec.HomeDirectory = "/home/other"
	require.ErrorContains(t, p.admit(made(spec)), `"/home/other", which is not its own home directory`)
}
