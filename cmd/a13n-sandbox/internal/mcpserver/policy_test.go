package mcpserver

import (
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/a13n-sandbox/internal/box"
)

func TestAHostIsCoveredOnlyByWhatAllowsAllOfIt(t *testing.T) {
	allowed := []string{"one.test", "*.many.test", "Web.test:443", "192.0.2.1"}
	for _, host := range []string{"one.test", "ONE.test:80", "a.many.test", "a.b.many.test:1", "*.many.test", "*.a.many.test", "web.test:443", "192.0.2.1:22"} {
		require.True(t, covered(allowed, host), host)
	}
	for _, host := range []string{
		"", "*", "*.test", "*.one.test", "a.one.test", "many.test", "toomany.test", "web.test", "web.test:80", "one.test:", "one.test:0",
		"one.test:80:80", "no.test,a.many.test", "no.test a.many.test", "no.test/.many.test", "no.test:1.many.test", ".many.test", "a.*.many.test", "192.0.2.10",
	} {
		require.False(t, covered(allowed, host), host)
	}
}

func modestPolicy() *policy {
	return &policy{
		home: box.HomeNone, presets: []string{"blank"}, hosts: []string{"one.test", "api.test"}, memoryBytes: 1 << 30, millicores: 1000, pids: 100,
		secrets: []box.Secret{{Name: "TOKEN", Hosts: []string{"api.test"}}},
	}
}

func TestAGrantHasWhatWasAskedAndTheCeilings(t *testing.T) {
	p := modestPolicy()
	spec, err := p.grant(box.Spec{PIDs: 64}, reach{})
	require.NoError(t, err)
	require.Equal(t, box.Spec{Preset: "blank", Home: "none", Network: "none", MemoryBytes: 1 << 30, Millicores: 1000, PIDs: 64, MadeBy: "mcp"}, spec)

	spec, err = p.grant(box.Spec{}, reach{Secrets: []string{"TOKEN", "TOKEN"}})
	require.NoError(t, err)
	require.Equal(t, box.NetworkListed, spec.Network)
	require.Equal(t, p.secrets, spec.Secrets)
}

func TestAnExistingSandboxMustFitInEveryWay(t *testing.T) {
	p := modestPolicy()
	fitting, err := p.grant(box.Spec{}, reach{AllowHosts: []string{"one.test"}, Secrets: []string{"TOKEN"}})
	require.NoError(t, err)
	require.NoError(t, p.admit(&box.Sandbox{Spec: fitting}))
	for _, c := range []struct {
		flag   string
		change func(*box.Spec)
	}{
		{"--allow-sandbox", func(s *box.Spec) { s.MadeBy = "" }},
		{"--allow-preset", func(s *box.Spec) { s.Preset = "/some/file" }},
		{"--allow-home-mount", func(s *box.Spec) { s.Home = box.HomeReadOnly }},
		{"--allow-network", func(s *box.Spec) { s.Network = box.NetworkOpen }},
		{"--allow-network", func(s *box.Spec) { s.Network = "" }},
		{"--allow-host", func(s *box.Spec) { s.AllowHosts = []string{"two.test"} }},
		{"--secret", func(s *box.Spec) { s.Secrets = []box.Secret{{Name: "OTHER", Hosts: []string{"api.test"}}} }},
		{"--secret", func(s *box.Spec) { s.Secrets = []box.Secret{{Name: "TOKEN", Hosts: []string{"one.test"}}} }},
		{"--memory", func(s *box.Spec) { s.MemoryBytes = 0 }},
		{"--cpus", func(s *box.Spec) { s.Millicores++ }},
		{"--pids", func(s *box.Spec) { s.PIDs++ }},
	} {
		spec := fitting
		c.change(&spec)
		require.ErrorContains(t, p.admit(&box.Sandbox{Spec: spec}), c.flag)
	}
}

func TestAnEmptyListIsAnAbsentOne(t *testing.T) {
	p := modestPolicy()
	p.openNetwork = true
	for _, network := range []box.Network{"", box.NetworkNone, box.NetworkOpen} {
		absent, err := p.grant(box.Spec{}, reach{Network: network})
		require.NoError(t, err)
		empty, err := p.grant(box.Spec{}, reach{Network: network, AllowHosts: []string{}, Secrets: []string{}})
		require.NoError(t, err)
		require.Equal(t, absent, empty)
	}
}

func TestAHomeMountIsOfTheServersOwnHome(t *testing.T) {
	p := modestPolicy()
	p.home, p.homeDirectory = box.HomeReadWrite, "/home/mine"
	spec, err := p.grant(box.Spec{Home: box.HomeReadOnly}, reach{})
	require.NoError(t, err)
	require.Equal(t, "/home/mine", spec.HomeDirectory)
	require.NoError(t, p.admit(&box.Sandbox{Spec: spec}))

	spec.HomeDirectory = "/home/other"
	require.ErrorContains(t, p.admit(&box.Sandbox{Spec: spec}), `"/home/other", which is not its own home directory`)
}
