//go:build linux

package soak

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/procfs"
)

// A census is what a process holds. What does not apply to it is nil.
type census struct {
	descriptors, goroutines, processes, mounts, cgroups bag
	// heapMiB is what outlives a collection, and is known only of a daemon.
	heapMiB, residentMiB int
}

// A bag counts things by their kind.
type bag map[string]int

func bagOf(kinds []string) bag {
	b := bag{}
	for _, kind := range kinds {
		b[kind]++
	}
	return b
}

func (b bag) size() (n int) {
	for _, count := range b {
		n += count
	}
	return n
}

// Each link and connection keeps up to maxSpares idle goroutines for later calls, and an eventfd for each sleeper.
const (
	maxSpares       = 8
	spareGoroutine  = "idle in a handoff.Runner"
	spareDescriptor = "anon_inode:[eventfd]"
)

var spares = bag{spareGoroutine: maxSpares, spareDescriptor: 2 * maxSpares}

// beyond returns what b has and other has not, but for spares.
func (b bag) beyond(other bag) bag {
	extra := bag{}
	for kind, count := range b {
		if count > other[kind]+spares[kind] {
			extra[kind] = count - other[kind]
		}
	}
	return extra
}

func (c census) bags() map[string]bag {
	bags := map[string]bag{"descriptors": c.descriptors, "goroutines": c.goroutines, "processes": c.processes, "mounts": c.mounts, "cgroups": c.cgroups}
	maps.DeleteFunc(bags, func(_ string, b bag) bool { return b == nil })
	return bags
}

func (c census) exceeds(other census) bool {
	for name, b := range c.bags() {
		extra := b.beyond(other.bags()[name])
		if delete(extra, wholePipe); len(extra) > 0 {
			return true
		}
	}
	return false
}

// census is taken with no Session open, and one connection.
func (d *daemon) census() census {
	heap := d.liveHeap()
	c := d.look()
	c.heapMiB = heap
	return c
}

// censusOnceBackTo gives the daemon time to let go, as nothing announces that.
// It looks before it makes garbage, whose collection would close leaked files.
func (d *daemon) censusOnceBackTo(before census) census {
	require.NoError(d.t, d.lines[0].use(harness.Context(d.t), func(*client.Device) error { return nil }))
	c := d.look()
	for deadline := time.Now().Add(harness.Patience / 4); c.exceeds(before) && time.Now().Before(deadline); c = d.look() {
		time.Sleep(100 * time.Millisecond)
	}
	collected := d.census()
	c.heapMiB, c.descriptors[wholePipe] = collected.heapMiB, collected.descriptors[wholePipe]
	return c
}

func (d *daemon) look() census {
	pid := d.Cmd.Process.Pid
	mounts, err := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", pid))
	require.NoError(d.t, err)
	c := census{descriptors: descriptorsOf(pid), processes: bag{}, cgroups: bagOf(d.pen.Holds("a13n-envd-*")), residentMiB: d.residentMiB(pid)}
	c.mounts = bagOf(strings.Split(strings.TrimSpace(string(mounts)), "\n"))
	for _, process := range procfs.Descendants(pid) {
		c.processes[process.CommandLine]++
	}
	return c
}

var serial = regexp.MustCompile(`:\[\d+\]$|/\d+/.*|/#\d+.*|/a13n-test-\w+`)

// wholePipe is the kind of those that Go pools for splice, until a collection.
const wholePipe = "pipe with both ends"

func descriptorsOf(pid int) bag {
	b := bag{}
	for target, count := range bagOf(slices.Collect(maps.Values(procfs.Descriptors(pid)))) {
		kind := serial.ReplaceAllString(target, "")
		if kind == "pipe" && count == 2 {
			kind = wholePipe
		}
		b[kind] += count
	}
	return b
}

func (d *daemon) residentMiB(pid int) int {
	bytes, err := procfs.Memory(pid, "status", "RssAnon")
	require.NoError(d.t, err)
	return int(bytes >> 20)
}

// A memory is what a daemon has resident, in MiB: all, and that without the pages of its program.
type memory struct{ all, own float64 }

func (d *daemon) memory() memory {
	all, allErr := procfs.Memory(d.Cmd.Process.Pid, "status", "VmRSS")
	own, ownErr := procfs.Memory(d.Cmd.Process.Pid, "status", "RssAnon")
	require.NoError(d.t, errors.Join(allErr, ownErr))
	return memory{float64(all) / (1 << 20), float64(own) / (1 << 20)}
}

var heapTrace = regexp.MustCompile(`\d+->\d+->(\d+) MB`)

// liveHeap makes garbage until the runtime's trace shows enough collections to have emptied every pool.
func (d *daemon) liveHeap() int {
	const collections = 4
	ctx, seen, garbage := harness.Context(d.t), len(d.Log.String()), &eipv1.SessionFindParams{Name: strings.Repeat("x", 200<<10)}
	var traces [][]string
	require.NoError(d.t, d.lines[0].use(ctx, func(device *client.Device) error {
		for ; len(traces) < collections; traces = heapTrace.FindAllStringSubmatch(d.Log.String()[seen:], -1) {
			if _, err := device.SessionFind(ctx, garbage); wire.TypeOf(err) == eipv1.ErrorType_UNSPECIFIED {
				return err
			}
		}
		return nil
	}))
	var live []int
	for _, trace := range traces {
		mebibytes, _ := strconv.Atoi(trace[1])
		live = append(live, mebibytes)
	}
	return slices.Min(live)
}

const dumpMarker = "SIGQUIT: quit"

// dissect ends the daemon, and returns the goroutines that it had.
func (d *daemon) dissect() bag {
	awaitRest(d.Cmd.Process.Pid)
	if d.server != nil {
		d.server.Kill(syscall.SIGQUIT)
	} else {
		require.NoError(d.t, d.Cmd.Process.Signal(syscall.SIGQUIT))
		d.awaitExit(d.Cmd.Process.Pid)
		d.lines[0].hangUp() // which waits for the end of its stderr
	}
	return d.takeDump()
}

// dissect ends the worker of a Session that is at rest, and returns what it held.
func (p *player) dissect() census {
	d, pid := p.daemon, p.worker.Pid
	var c census
	// The last task's streams may still be closing.
	for last := (bag{}); !maps.Equal(last, descriptorsOf(pid)); time.Sleep(time.Second) {
		last = descriptorsOf(pid)
		c = census{descriptors: last, residentMiB: d.residentMiB(pid), processes: bag{}}
	}
	for _, process := range procfs.Descendants(pid) {
		c.processes[strings.Replace(process.CommandLine, string(p.canary), "the canary", 1)]++
	}
	awaitRest(pid)
	require.NoError(d.t, p.worker.Signal(syscall.SIGQUIT))
	harness.Until(d.t, "the Session has ended", func() bool {
		_, after, _ := strings.Cut(d.Log.String(), dumpMarker)
		return strings.Contains(after, p.Descriptor().GetSessionId())
	})
	c.goroutines = d.takeDump()
	return c
}

// awaitRest lets the goroutine that sent the last answer finish. One that never rests shows in the dump.
func awaitRest(pid int) {
	for asleep, looks := 0, 0; asleep < 3 && looks < 200; looks++ {
		time.Sleep(50 * time.Millisecond)
		asleep++
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
		for _, thread := range threads {
			if stat, _ := os.ReadFile(thread); !strings.Contains(string(stat), ") S ") {
				asleep = 0
			}
		}
	}
}

func (d *daemon) awaitExit(pid int) {
	harness.Until(d.t, "the daemon exits", func() bool {
		_, err := os.Stat(filepath.Join("/proc", strconv.Itoa(pid)))
		return err != nil
	})
}

var (
	creator  = regexp.MustCompile(`(?m)^created by (\S+)`)
	ourFrame = regexp.MustCompile(`(?m)^a13n-sandbox/\S+\(`)
)

// takeDump counts goroutines by where they were started. The runtime's own come and go.
func (d *daemon) takeDump() bag {
	b := bag{}
	d.dump = d.Log.CutFrom(dumpMarker)
	for stack := range strings.SplitSeq(d.dump, "\n\n") {
		switch found := creator.FindStringSubmatch(stack); {
		case found == nil, strings.HasPrefix(found[1], "runtime."):
		case strings.Contains(stack, "handoff.(*Runner).awaitJob"):
			b[spareGoroutine]++
		default:
			frames := ourFrame.FindAllString(stack, -1)
			b[strings.Join(append(frames[max(len(frames)-1, 0):], found[1]), ") from ")]++
		}
	}
	require.NotEmpty(d.t, b, "the dump has no goroutines")
	return b
}
