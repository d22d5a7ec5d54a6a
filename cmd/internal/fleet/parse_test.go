package fleet

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/image/store"
)

func publicFleet() *Fleet {
	return &Fleet{Options: Options{
		Ceiling:     sandbox.Ceiling{Network: sandbox.NetworkPublic, Presets: []string{"/operator/own.toml", "base"}},
		AllowsImage: func(reference string) (bool, error) { return strings.HasPrefix(reference, "named.test/"), nil },
	}}
}

func TestAnIPv4RangeIsDeniedInEitherSpelling(t *testing.T) {
	var spec sandbox.Spec
	require.NoError(t, publicFleet().applyNetwork(&spec, Network{Deny: []string{"::ffff:192.0.2.7/120", "::ffff:198.51.100.1"}}))
	require.Equal(t, []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("198.51.100.1/32")}, spec.DeniedRanges)
}

func FuzzNetwork(f *testing.F) {
	f.Add("192.0.2.128/25 192.0.2.1", "192.0.2.0/24 2001:db8::/32", "192.0.2.2")
	f.Add("a.test 192.0.2.1", Everywhere, "192.0.2.1")
	f.Add("2001:db8::1%eth0", "::/0", "2001:db8::")
	f.Fuzz(func(t *testing.T, allow, deny, probe string) {
		n, spec := Network{Allow: strings.Fields(allow), Deny: strings.Fields(deny)}, sandbox.Spec{}
		if err := publicFleet().applyNetwork(&spec, n); err != nil {
			require.ErrorAs(t, err, new(*RequestError))
			return
		}
		require.True(t, spec.PublicOnly)
		require.Equal(t, n.DeniesAll(), spec.Network == sandbox.NetworkListed)
		if address, err := netip.ParseAddr(probe); err == nil && !n.DeniesAll() {
			isIn := func(ranges []netip.Prefix, _ []string) bool {
				return slices.ContainsFunc(ranges, func(addresses netip.Prefix) bool { return addresses.Contains(address) })
			}
			require.Equal(t, isIn(splitRanges(n.Deny)) && !isIn(splitRanges(n.Allow)), isIn(spec.DeniedRanges, nil))
		}
	})
}

// The driver reads an image's reference again, and must find a registry's in it.
func FuzzTemplate(f *testing.F) {
	for _, template := range []string{
		"base", "own:default", "python:3.13", "host", "oci:/var/lib", "docker://tar:5000/x", "anonymous:tar:x", "named.test/a/../b:1", "named.test/a:1",
	} {
		f.Add(template)
	}
	f.Fuzz(func(t *testing.T, template string) {
		fleet := publicFleet()
		from, err := fleet.resolve("alice", template)
		if err != nil {
			return
		} else if from.spec.Image == "" {
			require.Contains(t, fleet.Ceiling.Presets, from.spec.Preset)
			return
		}
		require.NotContains(t, from.spec.Image, "/../")
		if again, err := store.Parse(from.spec.Image); err == nil && again.Kind != store.Anonymous {
			require.Equal(t, store.Registry, again.Kind)
			require.True(t, strings.HasPrefix(again.Location, "named.test/"), again)
		}
	})
}

func FuzzNames(f *testing.F) {
	f.Add("Team/Tool:V1", "latest")
	f.Fuzz(func(t *testing.T, name, tag string) {
		for _, name := range append(NamesOf(name, []string{tag}), Tagged(name)) {
			if checkNames([]string{name}) == nil {
				require.Regexp(t, `^[a-z0-9_./-]+:[a-z0-9_./-]+$`, name)
				require.Equal(t, name, Tagged(name))
			}
		}
	})
}

func FuzzLogLines(f *testing.F) {
	f.Add("one\r\n\ntw", "o\nthree")
	f.Fuzz(func(t *testing.T, first, second string) {
		var got, wanted []string
		w := &lineWriter{each: func(line string) { got = append(got, line) }}
		for _, piece := range []string{first, second} {
			_, _ = w.Write([]byte(piece))
			require.Less(t, len(w.pending), maxLogLineBytes)
		}
		w.flush()
		for line := range strings.Lines(first + second) {
			if len(line) >= maxLogLineBytes {
				return
			} else if line = strings.TrimSpace(line); line != "" {
				wanted = append(wanted, line)
			}
		}
		require.Equal(t, wanted, got)
	})
}

func FuzzExpand(f *testing.F) {
	f.Add(`/opt:$PATH ${A:-b} \$C ${`, "$PATH")
	f.Fuzz(func(t *testing.T, text, value string) {
		variables := map[string]string{"PATH": value}
		if expanded := expand(text, variables); !strings.Contains(text, "$") {
			require.Equal(t, text, expanded)
		}
		require.Equal(t, text, expand(strings.ReplaceAll(text, "$", `\$`), variables))
		require.Equal(t, value+":b", expand("$PATH:${A:-b}", variables), "a value is not expanded again")
	})
}
