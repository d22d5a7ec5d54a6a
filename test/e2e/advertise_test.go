//go:build linux

package e2e

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

func TestFileDiscoveryIsAdvertisedOnRequestToDialectsThatHaveIt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		version     eipv1.Version_Enum
		asked, want bool
	}{{eipv1.Version_EIP_0_4, true, true}, {eipv1.Version_EIP_0_4, false, false}, {eipv1.Version_EIP_0_3, true, false}} {
		s := harness.Open(t, harness.Config{Carrier: harness.Stdio, Version: c.version, Env: []string{fmt.Sprint("A13N_ENVD_ADVERTISE_FILE_DISCOVERY=", c.asked)}})
		for _, listed := range [][]string{s.Descriptor().GetAvailableMethods(), s.Daemon.Descriptor().GetAvailableMethods()} {
			require.Equal(t, c.want, slices.Contains(listed, "file.discover_documents"), "%+v", c)
			require.Equal(t, c.want, slices.Contains(listed, "file.tree"), "%+v", c)
			require.NotContains(t, listed, "process.list")
		}
	}
}
