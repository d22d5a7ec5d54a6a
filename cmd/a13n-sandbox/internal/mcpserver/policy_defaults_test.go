package mcpserver

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/a13n-sandbox/internal/box"
)

func TestOnlyTheOperatorOpensTheLocalNetwork(t *testing.T) {
	open := &box.Sandbox{}
	for _, c := range []struct {
		flag       string
		asked, got box.Network
	}{{"open", "open", "open"}, {"open", "public", "public"}, {"public", "open", "public"}, {"public", "public", "public"}} {
		p := modestPolicy()
		require.NoError(t, p.allowNetwork(c.flag))
		spec, err := p.grant(box.Spec{}, reach{Network: c.asked})
		require.NoError(t, err)
		require.Equal(t, c.got, spec.Network, "%+v", c)
		if spec.IsOpen() {
			open.Spec = spec
		}
		if c.flag == "public" {
			require.ErrorContains(t, p.admit(open), "--allow-network=open")
		}
	}
	_, err := modestPolicy().grant(box.Spec{}, reach{Network: box.NetworkPublic})
	require.ErrorContains(t, err, "--allow-network")
}

func TestPrivateRangesAreTheOperators(t *testing.T) {
	p := modestPolicy()
	p.privateRanges = []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}
	spec, err := p.grant(box.Spec{}, reach{AllowHosts: []string{"one.test"}})
	require.NoError(t, err)
	require.Equal(t, p.privateRanges, spec.PrivateRanges)
	require.NoError(t, p.admit(&box.Sandbox{Spec: spec}))

	p.privateRanges = []netip.Prefix{netip.MustParsePrefix("10.1.0.0/24")}
	require.ErrorContains(t, p.admit(&box.Sandbox{Spec: spec}), box.RangesVariable)
}

func TestOnlyTheOperatorLiftsADefaultLimit(t *testing.T) {
	p := &policy{presets: []string{"blank"}}
	p.settleDefaults()
	for flag, asked := range map[string]box.Spec{"--memory": {MemoryBytes: machineMemory()}, "--pids": {PIDs: box.DefaultPIDs + 1}} {
		_, err := p.grant(asked, reach{})
		require.ErrorContains(t, err, flag)
	}
	unlimited := box.Spec{Preset: "blank", Home: box.HomeNone, Network: box.NetworkNone, MadeBy: madeBy}
	require.NoError(t, p.admit(&box.Sandbox{Spec: unlimited}), "as an earlier release made them")

	p = &policy{presets: []string{"blank"}, lifted: box.LimitSet{Memory: true, PIDs: true}}
	p.settleDefaults()
	spec, err := p.grant(box.Spec{PIDs: box.DefaultPIDs + 1}, reach{})
	require.NoError(t, err)
	require.Equal(t, box.LimitSet{Memory: true}, spec.Lifted)
	require.Zero(t, p.defaults.forRuns())
}
