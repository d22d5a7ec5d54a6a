//go:build linux

package harness

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"a13n-sandbox/test/internal/procfs"
)

// A Nap is a sleep command that outlasts any test. Its length is its own, so
// that it can be found among all processes, wherever it has strayed.
type Nap string

// NewNap returns a Nap that nothing has run yet.
func NewNap() Nap { return Nap(fmt.Sprintf("sleep 600.%09d", rand.N(1_000_000_000))) }

// Count returns how many processes are taking the nap.
func (n Nap) Count() int {
	count := 0
	for _, p := range procfs.Processes() {
		if p.CommandLine == string(n) {
			count++
		}
	}
	return count
}

// Await waits until exactly so many processes are taking the nap.
func (n Nap) Await(t testing.TB, count int) {
	t.Helper()
	Until(t, fmt.Sprintf("%d run %q", count, n), func() bool { return n.Count() == count })
}
