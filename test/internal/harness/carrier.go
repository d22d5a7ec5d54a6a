//go:build linux

package harness

import (
	"cmp"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// A Carrier is a value of A13N_ENVD_TRANSPORT.
type Carrier string

// The four carriers.
const (
	Stdio     Carrier = "stdio"
	HTTP      Carrier = "http"
	WebSocket Carrier = "reverse_websocket"
	GRPC      Carrier = "grpc"
)

// Networked are the carriers under which a daemon outlives a connection.
var Networked = []Carrier{HTTP, WebSocket, GRPC}

// Over runs test for each carrier, which its daemons then use unless their Config names another.
func Over(t *testing.T, carriers []Carrier, test func(*testing.T)) {
	for _, carrier := range carriers {
		t.Run(string(carrier), func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// CarrierOf returns the carrier that a subtest is named for. For any other test
// it is SANDBOX_TEST_CARRIER, or else stdio.
func CarrierOf(t testing.TB) Carrier {
	all := append([]Carrier{Stdio}, Networked...)
	for name := range strings.SplitSeq(t.Name(), "/") {
		if slices.Contains(all, Carrier(name)) {
			return Carrier(name)
		}
	}
	carrier := cmp.Or(Carrier(os.Getenv("SANDBOX_TEST_CARRIER")), Stdio)
	require.Contains(t, all, carrier, "SANDBOX_TEST_CARRIER")
	return carrier
}
