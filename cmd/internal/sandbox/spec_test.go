package sandbox

import (
	"encoding/json"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestAnyNameHasOneThatEnginesTake(t *testing.T) {
	imageTag, hostName := regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,127}$`), regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringN(1, maxNameLength, -1).Draw(t, "name")
		require.Regexp(t, imageTag, SafeName(name))
		require.Regexp(t, hostName, HostName(name))
		require.NotEqual(t, SafeName(name), SafeName(name+" "))
	})
}

func TestEveryFieldOfAStoredSpecOpens(t *testing.T) {
	const stored = `{"preset":"node","home_mount":"ro","home_directory":"/home/u","network":"listed","allow_hosts":["a.test"],` +
		`"secrets":[{"name":"KEY","hosts":["b.test"]}],"memory_bytes":1,"cpu_millicores":2,"pids":3,"made_by":"mcp"}`
	var spec Spec
	require.NoError(t, json.Unmarshal([]byte(stored), &spec))
	require.Equal(t, Spec{
		Preset: "node", Home: HomeReadOnly, HomeDirectory: "/home/u", Network: NetworkListed, AllowHosts: []string{"a.test"},
		Secrets: []Secret{{Name: "KEY", Hosts: []string{"b.test"}}}, MemoryBytes: 1, Millicores: 2, PIDs: 3, MadeBy: "mcp",
	}, spec)
}

func TestTheNetworkIsNoWiderThanWasAsked(t *testing.T) {
	key := []Secret{{Name: "KEY", Hosts: []string{"b.test"}}}
	for _, c := range []struct {
		asked           Spec
		gateway, public bool
	}{
		{Spec{}, false, true},
		{Spec{Network: NetworkNone}, false, false},
		{Spec{AllowHosts: []string{}}, true, false},
		{Spec{Secrets: key}, true, false},
		{Spec{Network: NetworkOpen, Secrets: key}, true, true},
		{Spec{Network: NetworkPublic, Secrets: key}, true, true},
	} {
		spec, err := c.asked.Settle()
		require.NoError(t, err)
		require.Equal(t, c.gateway, spec.NeedsGateway(), "%+v", c.asked)
		require.Equal(t, c.public, spec.policy().GetDestinations().GetPublic() != nil, "%+v", c.asked)
		require.False(t, spec.IsOpen(), "%+v", c.asked)
	}
	for _, network := range []Network{NetworkPublic, NetworkOpen, NetworkNone} {
		_, err := Spec{Network: network, AllowHosts: []string{"a.test"}}.Settle()
		require.ErrorContains(t, err, "choose one")
	}
}

func TestALimitIsEnforcedOrRefusedAndADefaultIsReported(t *testing.T) {
	able := Abilities{MemoryBytes: 4 << 30, LimitsMemory: true, LimitsCPU: true, LimitsPIDs: true}
	for want, c := range map[string]struct {
		spec Spec
		can  Abilities
	}{
		"memory 3 GiB (default); processes 8192 (default)":                                               {Spec{}, able},
		"memory 1 GiB; processes unlimited; CPUs 0.5":                                                    {Spec{MemoryBytes: 1 << 30, Millicores: 500, Lifted: LimitSet{PIDs: true}}, able},
		"memory unlimited; processes unlimited, since this machine's cgroups cannot enforce the default": {Spec{Lifted: LimitSet{Memory: true}}, Abilities{}},
		"memory unlimited, since it has no such option; processes unlimited, for the same reason":        {Spec{}, Abilities{WhyNoLimit: "it has no such option"}},
	} {
		plan, err := MakePlan(c.spec, nil, c.can)
		require.NoError(t, err)
		require.Contains(t, plan.Facts(), Fact{Subject: "resources", Text: want})
	}
	for _, spec := range []Spec{{MemoryBytes: 1 << 30}, {Millicores: 1}, {PIDs: 100}} {
		_, err := MakePlan(spec, nil, Abilities{WhyNoLimit: "there is no cgroup"})
		require.ErrorContains(t, err, "there is no cgroup")
	}
}
