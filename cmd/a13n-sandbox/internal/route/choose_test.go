package route

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachSystemHasItsRoutes(t *testing.T) {
	for goos, want := range map[string][]string{
		"linux":   {LinuxCompatibility, ProjectReproducibility, Untrusted},
		"darwin":  {ProjectReproducibility},
		"windows": {LinuxCompatibility, Untrusted, UntrustedWindows},
	} {
		var offered []string
		for _, property := range Properties() {
			if chosen, err := Choose(property, goos, nil); err != nil {
				require.ErrorContains(t, err, property+" has no route: it ")
			} else {
				offered = append(offered, chosen.Property)
				require.Equal(t, property == Untrusted, chosen.Exposure == "", "only %s goes unconfirmed", Untrusted)
			}
		}
		require.Equal(t, want, offered, goos)
		require.Equal(t, want, PropertiesOn(goos))
	}
}
