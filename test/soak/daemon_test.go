//go:build linux

package soak

import (
	"context"
	"errors"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/pen"
)

var newest = client.Options{Version: eipv1.Version_EIP_0_4, Extensions: true}

// A site is one way to run a daemon.
type site struct {
	carrier harness.Carrier
	// egress also confines every Session.
	egress, audit, sessionLimits bool
}

// A daemon is one under trial, with its Hosts' connections.
type daemon struct {
	*harness.Launch
	site
	t      *testing.T
	server *harness.Server // nil on stdio
	pen    *pen.Pen
	tally  *tally
	steps  steps
	// lines has more than one where Hosts dial the daemon.
	lines []*line
	// dump is the latest of goroutines, the daemon's or a worker's.
	dump string
}

func (s site) start(t *testing.T) *daemon {
	d := &daemon{site: s, t: t, pen: pen.New(t), tally: newTally()}
	config := harness.Config{Carrier: s.carrier, Env: []string{"GODEBUG=gctrace=1"}}
	d.steps.workspace = harness.Directory(t)
	config.Env = append(config.Env, "A13N_ENVD_HISTORY_WORKSPACE="+d.steps.workspace, "A13N_ENVD_HISTORY_DIR="+filepath.Join(t.TempDir(), "history"))
	if s.egress {
		config.Env = append(append(config.Env, "A13N_ENVD_EGRESS_ENABLED=true"), world.Settings()...)
	}
	if s.audit {
		config.Env = append(config.Env, "A13N_ENVD_AUDIT_LOG="+filepath.Join(t.TempDir(), "audit.log"))
	}
	if s.sessionLimits {
		config.JSON = `{"confinement": {"limits": {"memory_bytes": 536870912, "process_count": 200}}}`
	}
	config = d.pen.Around(t, config)

	switch s.carrier {
	case harness.Stdio:
		d.Launch = harness.Prepare(t, config)
		device, err := client.Start(harness.Context(t), d.Cmd, newest)
		require.NoError(t, err)
		d.lines = []*line{{device: device}}
	case harness.WebSocket:
		config.Proxy = new(harness.Proxy)
		d.server = harness.Serve(t, config)
		d.Launch, d.lines = d.server.Launch, []*line{{proxy: config.Proxy, connect: d.server.TryConnect}}
	default:
		d.server = harness.Serve(t, config)
		d.Launch, d.lines = d.server.Launch, []*line{d.newLine(), d.newLine(), d.newLine(), d.newLine()}
	}
	t.Cleanup(func() {
		for _, l := range d.lines {
			l.hangUp()
		}
	})
	return d
}

func (d *daemon) newLine() *line {
	proxy, endpoint := new(harness.Proxy), d.server.Endpoint
	scheme, address, _ := strings.Cut(endpoint.URL, "://")
	endpoint.URL = scheme + "://" + proxy.Before(d.t, address)
	return &line{proxy: proxy, connect: func(ctx context.Context, options client.Options) (*client.Device, error) {
		return client.Dial(ctx, endpoint, options)
	}}
}

// reconnect drops every connection that can be made again, with all that the daemon holds for it.
func (d *daemon) reconnect() {
	for _, l := range d.lines {
		if l.proxy != nil {
			l.hangUp()
		}
	}
}

// The faults. Stalled readers are among the tasks.
const (
	workerKilled  = "workers killed"
	workerStopped = "workers stopped"
	gatewayKilled = "gateways killed"
	lineCut       = "connections cut"
	lineStalled   = "connections stalled"
)

// These cuts are aimed: each waits on a line for the next such call, and falls within it.
const (
	openCut   = "opens cut"
	attachCut = "attaches cut"
	closeCut  = "closes cut"
)

var aimedCuts = []string{openCut, attachCut, closeCut}

func (d *daemon) faults() []string {
	faults := []string{workerKilled, workerStopped}
	if d.egress {
		faults = append(faults, gatewayKilled)
	}
	if d.carrier != harness.Stdio { // which a cut would end
		faults = append(faults, lineCut, lineStalled)
	}
	return faults
}

// torment causes the faults in turn until ctx ends. It never kills the first player's worker or gateway.
func (d *daemon) torment(ctx context.Context, players []*player, random *rand.Rand) {
	for turn := 0; pause(ctx, random, time.Second); turn++ {
		fault, victim, done := d.faults()[turn%len(d.faults())], players[random.IntN(len(players))], true
		switch fault {
		case workerKilled:
			done = players[1+random.IntN(len(players)-1)].signalWorker(syscall.SIGKILL)
		case workerStopped:
			done = victim.signalWorker(syscall.SIGSTOP)
		case gatewayKilled:
			others := players[1:]
			done = slices.ContainsFunc(random.Perm(len(others)), func(i int) bool { return others[i].killGateway() })
		case lineCut:
			// A Session is cut as often on one line as on four, so that long tasks can end.
			if done = len(d.lines) > 1 || turn/len(d.faults())%4 == 0; done {
				victim.line.cut()
				victim.line.aim(d.tally.rarest(aimedCuts))
			}
		case lineStalled:
			victim.line.proxy.Stall(time.Duration(random.Int64N(int64(time.Second))))
		}
		if done {
			d.tally.fault(fault)
		}
	}
}

// A line is a Host's connection, which some Sessions share.
type line struct {
	// These are nil on stdio.
	proxy   *harness.Proxy
	connect func(context.Context, client.Options) (*client.Device, error)

	// aimed has the cuts that wait for their call.
	aimed sync.Map

	mu     sync.Mutex
	device *client.Device // nil after a cut
}

func (l *line) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.proxy.Cut()
	if l.device != nil {
		_ = l.device.Close() // it can only tell of the cut
		l.device = nil
	}
}

func (l *line) aim(cut string) { l.aimed.Store(cut, nil) }

// exposed makes a call, which gets that cut if it is aimed at the line. A cut that comes too late waits for the next call.
func (p *player) exposed(cut string, call func() error) error {
	if _, isAimed := p.line.aimed.LoadAndDelete(cut); !isAimed {
		return call()
	}
	// From a quarter of a millisecond to some 60, so that it falls in every stage on a fast machine and on a slow one.
	timer := time.AfterFunc(time.Millisecond/4<<p.random.IntN(9), p.line.cut)
	err := call()
	if !timer.Stop() && err != nil {
		p.daemon.tally.fault(cut)
	} else {
		p.line.aim(cut)
	}
	return err
}

func (l *line) hangUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.device != nil {
		_ = l.device.Close() // a daemon's exit is checked elsewhere
		l.device = nil
	}
}

// carries reports whether device is still connected.
func (l *line) carries(device *client.Device) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.device == device
}

// use calls do with the connection, which it makes again after a cut.
func (l *line) use(ctx context.Context, do func(*client.Device) error) (err error) {
	l.mu.Lock()
	// A daemon that dials may have been waiting on a connection that the cut ended too.
	for tries := 0; l.device == nil && tries < 5 && (err == nil || errors.Is(err, client.ErrDisconnected)); tries++ {
		l.device, err = l.connect(ctx, newest)
	}
	device := l.device
	l.mu.Unlock()
	if err != nil {
		return err
	}
	return do(device)
}
