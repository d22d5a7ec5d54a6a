//go:build linux

package soak

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/client"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/mocknet"
)

var (
	duration = flag.Duration("duration", 0, "how long to soak; zero skips the test")
	seed     = flag.Uint64("seed", 1, "decides each Session's work and each fault")
	rest     = flag.Duration("rest", time.Minute, "how long each daemon is left idle before its RSS is read")
	sessions = flag.Int("sessions", 64, "how many Sessions work at once, over all daemons")
)

// world is nil unless the test runs in namespaces of its own.
var world *mocknet.Mocks

func TestMain(m *testing.M) {
	if flag.Parse(); *duration > 0 && harness.Enclose(unix.CLONE_NEWNET|unix.CLONE_NEWPID) {
		directory, err := os.MkdirTemp("", "a13n-soak-")
		if err == nil {
			defer os.RemoveAll(directory)
			world, err = mocknet.New(directory)
		}
		if err == nil {
			err = world.Enter()
		}
		if err == nil {
			// As under systemd, a mount that a Session fails to keep to itself then shows here.
			err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "")
		}
		if err != nil {
			panic(err)
		}
	}
	harness.Main(m)
}

var sites = []site{
	{carrier: harness.Stdio, egress: true},
	{carrier: harness.HTTP, egress: true, audit: true},
	{carrier: harness.GRPC, egress: true, sessionLimits: true},
	{carrier: harness.WebSocket},
}

func TestSoak(t *testing.T) {
	if *duration == 0 {
		t.Skip("runs under make soak")
	}
	require.NotNil(t, world, "needs root, with the right to make namespaces")
	require.GreaterOrEqual(t, *sessions, 2*len(sites), "each daemon needs a Session to harm and one to spare")
	fmt.Printf("Soaking %d Sessions for %s, with seed %d.\n", *sessions, *duration, *seed)

	// Side by side, however few processors there are.
	var daemons sync.WaitGroup
	defer daemons.Wait()
	for i, site := range sites {
		daemons.Go(func() {
			t.Run(string(site.carrier), func(t *testing.T) {
				soak(t, site, (*sessions+i)/len(sites), rand.New(rand.NewPCG(*seed, uint64(i))))
			})
		})
	}
}

func soak(t *testing.T, site site, count int, random *rand.Rand) {
	// Counting goroutines ends a process, so a twin shows how many there are at the start.
	twin := site.start(t)
	workerBefore := twin.warmUp(random).dissect()
	twin.reconnect()
	twin.liveHeap()
	twinGoroutines := twin.dissect()

	d := site.start(t)
	require.NoError(t, d.lines[0].use(harness.Context(t), func(*client.Device) error { return nil }))
	fresh := d.memory()
	require.NoError(t, d.warmUp(random).close())
	d.reconnect()
	before := d.census()
	before.goroutines = twinGoroutines

	players := d.openPlayers(count, random)
	ctx, stop := context.WithTimeout(t.Context(), *duration)
	defer stop()
	var playing sync.WaitGroup
	for _, p := range players {
		playing.Go(func() {
			defer stop() // a failure ends the run
			p.play(ctx)
		})
	}
	d.torment(ctx, players, random)
	playing.Wait()
	defer d.tally.print(site)
	if t.Failed() {
		return
	}

	for _, l := range d.lines {
		l.aimed.Clear()
	}
	for _, p := range players {
		require.NoError(t, p.finish())
	}
	workerAfter := players[0].dissect()
	for _, p := range players[1:] {
		require.NoError(t, p.close())
	}
	d.reconnect()
	time.Sleep(*rest)
	d.tally.compareRested(t, fresh, before, d.memory())
	after := d.censusOnceBackTo(before)
	after.goroutines = d.dissect()
	if len(after.goroutines.beyond(before.goroutines)) > 0 {
		t.Log(d.dump)
	}
	d.tally.compare(t, "daemon", before, after)
	d.tally.compare(t, "oldest worker", workerBefore, workerAfter)
	faults := d.faults()
	if slices.Contains(faults, lineCut) {
		faults = append(faults, aimedCuts...)
	}
	for _, fault := range faults {
		assert.NotZero(t, d.tally.faults[fault], "too short a run: %s never came up", fault)
	}
	for _, task := range tasks {
		assert.NotZero(t, d.tally.verified[task.name], "the task %q never succeeded among the faults", task.name)
	}
}

// pause sleeps for up to longest, and reports whether ctx still lasts.
func pause(ctx context.Context, random *rand.Rand, longest time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(time.Duration(random.Int64N(int64(longest)))):
	}
	return ctx.Err() == nil
}
