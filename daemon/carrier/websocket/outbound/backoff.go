package outbound

import (
	"context"
	"math/rand/v2"
	"time"
)

const firstCeiling, lastCeiling = 250 * time.Millisecond, 30 * time.Second

// A Backoff spaces out attempts. The zero value starts with the shortest delays.
type Backoff struct{ ceiling time.Duration }

// Next returns a delay that is random, so that a fleet does not return all at
// once, below a ceiling that doubles each time.
func (b *Backoff) Next() time.Duration {
	b.ceiling = min(max(2*b.ceiling, firstCeiling), lastCeiling)
	return rand.N(b.ceiling)
}

// Sleep returns after delay, or when ctx ends.
func Sleep(ctx context.Context, delay time.Duration) {
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	}
}
