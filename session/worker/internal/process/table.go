package process

import (
	"container/list"
	"maps"
	"slices"
	"sync"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/worker/internal/budget"
	"a13n-sandbox/session/worker/internal/output"
)

const (
	liveProcesses  = linkpb.Resource_RESOURCE_PROCESSES
	processRecords = linkpb.Resource_RESOURCE_PROCESS_RECORDS
	spoolObjects   = linkpb.Resource_RESOURCE_SPOOL_OBJECTS
	spoolBytes     = linkpb.Resource_RESOURCE_SPOOL_BYTES
)

// freshTime is how long after its last use a finished command's output is still likely to be read.
// Until then, running commands' tails are shortened before it is evicted.
const freshTime = time.Minute

// A table holds a Session's commands by handle and by output reference. When
// room is short it evicts finished ones, least recently used first, and shortens
// the tails of running ones.
type table struct {
	budgets []*budget.Budget // by resource
	ttl     time.Duration
	// forgotten is called with a command's operation ID once its handle and outputs are all gone.
	forgotten func(operation string)

	mu          sync.Mutex
	byHandle    map[string]*command
	byReference map[string]*command
	running     map[*command]struct{}
	idle        list.List // of finished *command
}

// take charges a resource, evicting what it must. The caller holds no lock.
func (t *table) take(resource linkpb.Resource, n uint64) bool {
	for !t.budgets[resource].Take(n) {
		if !t.evictFor(resource) {
			return false
		}
	}
	return true
}

// Take and Give make the table the output.Meter.
func (t *table) Take(n uint64) bool { return t.take(spoolBytes, n) }
func (t *table) Give(n uint64)      { t.budgets[spoolBytes].Give(n) }

// reserve charges what one more command needs. Either add or unreserve follows.
func (t *table) reserve() error {
	for i, c := range commandCharges {
		if !t.take(c.resource, c.amount) {
			t.giveBack(commandCharges[:i])
			return wire.Errorf(eipv1.ErrorType_BUSY, "running commands have used up %s: wait for one to end, or kill one", c.setting)
		}
	}
	return nil
}

func (t *table) unreserve() { t.giveBack(commandCharges[:]) }

type charge struct {
	resource linkpb.Resource
	amount   uint64
	setting  string
}

var commandCharges = [...]charge{
	{liveProcesses, 1, "max_processes"},
	{processRecords, 1, "max_process_records"},
	{spoolObjects, 2, "max_spool_objects"},
}

func (t *table) giveBack(charges []charge) {
	for _, c := range charges {
		t.budgets[c.resource].Give(c.amount)
	}
}

func (t *table) add(c *command) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expire()
	t.byHandle[c.handle], t.byReference[c.stdout.Reference()], t.byReference[c.stderr.Reference()] = c, c, c
	t.running[c] = struct{}{}
	c.parts = 3
}

// finish publishes a command's last status, and frees its slot before anyone can see that.
func (t *table) finish(c *command, final *eipv1.ProcessStatus) {
	t.budgets[liveProcesses].Give(1)
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.running, c)
	c.final, c.lastUse, c.idle = final, time.Now(), t.idle.PushBack(c)
	close(c.done)
}

func (t *table) eachRunning(visit func(*command)) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for c := range t.running {
		visit(c)
	}
}

// held returns the commands whose handles have not been released.
func (t *table) held() []*command {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expire()
	return slices.Collect(maps.Values(t.byHandle))
}

func (t *table) process(handle string) (*command, error) {
	if c := t.use(t.byHandle, handle); c != nil {
		return c, nil
	}
	return nil, wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "this Session has no such process: it was released or evicted, or is another's")
}

func (t *table) stream(reference string) (*command, *output.Stream, error) {
	switch c := t.use(t.byReference, reference); {
	case c == nil:
		return nil, nil, wire.Errorf(eipv1.ErrorType_INVALID_HANDLE, "this Session has no such output: it was released or evicted, or is another's")
	case reference == c.stdout.Reference():
		return c, c.stdout, nil
	default:
		return c, c.stderr, nil
	}
}

// use looks a command up, and marks it as recently used.
func (t *table) use(index map[string]*command, key string) *command {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.expire()
	c := index[key]
	if c != nil && c.idle != nil {
		c.lastUse = time.Now()
		t.idle.MoveToBack(c.idle)
	}
	return c
}

// releaseHandle releases the handle of c, which must have finished.
func (t *table) releaseHandle(c *command) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dropHandle(c)
}

// releaseStream reports false, and does nothing, while the command's handle is held.
func (t *table) releaseStream(c *command, stream *output.Stream) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byHandle[c.handle] != nil {
		return false
	}
	t.dropStream(c, stream)
	return true
}

// releaseAll releases the handle and the outputs of c, which must have finished.
func (t *table) releaseAll(c *command) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop(c)
}

// reclaim gives the Device amount of a resource, or as much as is not in live use.
func (t *table) reclaim(resource linkpb.Resource, amount uint64) {
	b := t.budgets[resource]
	defer b.ReturnSpare()
	for freed := b.ReturnSpare(); freed < amount; {
		before := b.Used()
		if !t.evictFor(resource) {
			return
		}
		freed += before - min(before, b.Used())
	}
}

func (t *table) evictFor(resource linkpb.Resource) bool {
	if resource == liveProcesses {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	victim := t.stalest(resource)
	if resource == spoolBytes && (victim == nil || time.Since(victim.lastUse) < freshTime) && t.shortenLongestTail() {
		return true
	}
	if victim != nil {
		t.drop(victim)
	}
	return victim != nil
}

// stalest returns the least recently used of the finished commands that may hold resource.
func (t *table) stalest(resource linkpb.Resource) *command {
	for e := t.idle.Front(); e != nil; e = e.Next() {
		if c, _ := e.Value.(*command); resource != processRecords || t.byHandle[c.handle] != nil {
			return c
		}
	}
	return nil
}

func (t *table) shortenLongestTail() bool {
	var longest *output.Stream
	var most uint64
	for c := range t.running {
		for _, stream := range []*output.Stream{c.stdout, c.stderr} {
			if spare := stream.Spare(); spare > most {
				longest, most = stream, spare
			}
		}
	}
	if longest != nil {
		longest.Shorten()
	}
	return longest != nil
}

// expire runs on use rather than on a timer, so that an idle worker never wakes.
func (t *table) expire() {
	for e := t.idle.Front(); e != nil; e = t.idle.Front() {
		c, _ := e.Value.(*command)
		if time.Since(c.lastUse) < t.ttl {
			return
		}
		t.drop(c)
	}
}

func (t *table) drop(c *command) {
	t.dropHandle(c)
	t.dropStream(c, c.stdout)
	t.dropStream(c, c.stderr)
}

func (t *table) dropHandle(c *command) {
	if t.byHandle[c.handle] != nil {
		delete(t.byHandle, c.handle)
		t.budgets[processRecords].Give(1)
		t.dropPart(c)
	}
}

func (t *table) dropStream(c *command, stream *output.Stream) {
	if t.byReference[stream.Reference()] != nil {
		delete(t.byReference, stream.Reference())
		stream.Release()
		t.budgets[spoolObjects].Give(1)
		t.dropPart(c)
	}
}

func (t *table) dropPart(c *command) {
	if c.parts--; c.parts == 0 {
		t.idle.Remove(c.idle)
		t.forgotten(c.operation)
	}
}
