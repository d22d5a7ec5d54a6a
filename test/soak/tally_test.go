//go:build linux

package soak

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	// heapSlackMiB allows for the trace's rounding, and for tables that keep the size they grew to.
	heapSlackMiB = 2
	// workerSlackMiB allows for the output and records that an open Session keeps, and for garbage.
	workerSlackMiB = 48
)

// A tally is one daemon's figures.
type tally struct {
	mu                            sync.Mutex
	verified, interrupted, faults bag
	sessions                      int
	slowest                       time.Duration
	comparisons                   []string
}

func newTally() *tally { return &tally{verified: bag{}, interrupted: bag{}, faults: bag{}} }

func (t *tally) task(name string, took time.Duration, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.slowest = max(t.slowest, took)
	switch kind := wire.TypeOf(err); {
	case err == nil:
		t.verified[name]++
	case kind == eipv1.ErrorType_UNSPECIFIED:
		t.interrupted["disconnected"]++
	default:
		t.interrupted[strings.ToLower(kind.String())]++
	}
}

func (t *tally) fault(name string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.faults[name]++
}

// rarest returns the one of faults that has come up least.
func (t *tally) rarest(faults []string) string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.MinFunc(faults, func(a, b string) int { return t.faults[a] - t.faults[b] })
}

// compareRested reports the RSS of a daemon that has rested. It judges only the daemon's own
// pages, since how much of a program is mapped depends on the kernel's cache.
func (t *tally) compareRested(test *testing.T, fresh memory, warmedUp census, rested memory) {
	assert.LessOrEqual(test, rested.own, 2*float64(warmedUp.residentMiB), "the daemon has not given its memory back")
	t.comparisons = append(t.comparisons, fmt.Sprintf("  %-14s %.1f MiB at its start → %.1f after %s of rest: %.2f×; without its program, %.1f → %.1f MiB\n",
		"RSS", fresh.all, rested.all, *rest, rested.all/fresh.all, fresh.own, rested.own))
}

func (t *tally) opened() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.sessions++
}

// compare fails the test if a process holds anything that it did not at the start.
func (t *tally) compare(test *testing.T, who string, before, after census) {
	var figures []string
	for _, name := range slices.Sorted(maps.Keys(after.bags())) {
		was, is := before.bags()[name], after.bags()[name]
		assert.Empty(test, is.beyond(was), "the %s has leaked %s", who, name)
		figures = append(figures, fmt.Sprintf("%s %d → %d", name, was.size(), is.size()))
	}
	if after.mounts != nil {
		assert.LessOrEqual(test, after.heapMiB, before.heapMiB+heapSlackMiB, "the %s has leaked memory", who)
		figures = append(figures, fmt.Sprintf("live heap %d → %d MiB", before.heapMiB, after.heapMiB))
	} else {
		assert.LessOrEqual(test, after.residentMiB, before.residentMiB+workerSlackMiB, "the %s has leaked memory", who)
	}
	figures = append(figures, fmt.Sprintf("resident %d → %d MiB", before.residentMiB, after.residentMiB))
	t.comparisons = append(t.comparisons, fmt.Sprintf("  %-14s %s\n", who, strings.Join(figures, ", ")))
}

func (t *tally) print(s site) {
	fmt.Printf("%s: %d Sessions opened; the slowest task took %s\n  %-14s %s\n  %-14s %s\n  %-14s %s\n%s",
		s.carrier, t.sessions, t.slowest.Round(time.Millisecond),
		"verified", t.verified, "interrupted", t.interrupted, "faults", t.faults, strings.Join(t.comparisons, ""))
}

func (b bag) String() string {
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(b)) {
		parts = append(parts, fmt.Sprint(b[kind], " ", kind))
	}
	return fmt.Sprintf("%d (%s)", b.size(), strings.Join(parts, ", "))
}
