package mcpserver

import (
	"net/netip"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/sandbox"
)

func TestOnlyTheOperatorOpensTheLocalNetwork(t *testing.T) {
	open := &sandbox.Sandbox{}
	for _, c := range []struct {
		flag       string
		asked, got sandbox.Network
	}{{"open", "open", "open"}, {"open", "public", "public"}, {"public", "open", "public"}, {"public", "public", "public"}} {
		p := modestPolicy()
		require.NoError(t, p.allowNetwork(c.flag))
		spec, err := p.grant(sandbox.Spec{}, reach{Network: c.asked})
		require.NoError(t, err)
		require.Equal(t, c.got, spec.Network, "%+v", c)
		if spec.IsOpen() {
			open.Spec = spec
		}
		if c.flag == "public" {
			require.ErrorContains(t, p.admit(open), "--allow-network=open")
		}
	}
	_, err := modestPolicy().grant(sandbox.Spec{}, reach{Network: sandbox.NetworkPublic})
	require.ErrorContains(t, err, "--allow-network")
}

func TestPrivateRangesAreTheOperators(t *testing.T) {
	p := modestPolicy()
	p.PrivateRanges = []netip.Prefix{netip.MustParsePrefix("10.1.0.0/16")}
	spec, err := p.grant(sandbox.Spec{}, reach{AllowHosts: []string{"one.test"}})
	require.NoError(t, err)
	require.Equal(t, p.PrivateRanges, spec.PrivateRanges)
	require.NoError(t, p.admit(made(spec)))

	p.PrivateRanges = []netip.Prefix{netip.MustParsePrefix("10.1.0.0/24")}
	require.ErrorContains(t, p.admit(made(spec)), sandbox.RangesVariable)
}

func TestOnlyTheOperatorLiftsADefaultLimit(t *testing.T) {
	p := &policy{Ceiling: sandbox.Ceiling{Presets: []string{"blank"}}}
	p.settleDefaults()
	for flag, asked := range map[string]sandbox.Spec{"--memory": {MemoryBytes: quantity.MachineMemory()}, "--pids": {PIDs: sandbox.DefaultPIDs + 1}} {
		_, err := p.grant(asked, reach{})
		require.ErrorContains(t, err, flag)
	}
	unlimited := sandbox.Spec{Preset: "blank", Home: sandbox.HomeNone, Network: sandbox.NetworkNone, MadeBy: madeBy}
	require.NoError(t, p.admit(made(unlimited)), "as an earlier release made them")

	p = &policy{Ceiling: sandbox.Ceiling{Presets: []string{"blank"}}, lifted: sandbox.LimitSet{Memory: true, PIDs: true}}
	p.settleDefaults()
	spec, err := p.grant(sandbox.Spec{PIDs: sandbox.DefaultPIDs + 1}, reach{})
	require.NoError(t, err)
	require.Equal(t, sandbox.LimitSet{Memory: true}, spec.Lifted)
	require.Zero(t, p.defaults.forRuns())
}
