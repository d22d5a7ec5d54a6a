package apiserver

import (
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/connect"
	"a13n-sandbox/cmd/internal/fleet"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// maxSamples are kept of one sandbox.
const maxSamples = 120

type sample struct {
	Timestamp     time.Time `json:"timestamp"`
	TimestampUnix int64     `json:"timestampUnix"`
	CPUCount      uint64    `json:"cpuCount"`
	CPUUsedPct    float64   `json:"cpuUsedPct"`
	MemUsed       uint64    `json:"memUsed"`
	MemTotal      uint64    `json:"memTotal"`
	MemCache      uint64    `json:"memCache"`
	DiskUsed      uint64    `json:"diskUsed"`
	DiskTotal     uint64    `json:"diskTotal"`

	cpuTimeMs uint64
}

// A meter has the samples that have been asked for, so an idle sandbox costs nothing.
type meter struct {
	mu      sync.Mutex
	samples []sample
}

// add works out the use of processors since the sample before, or else since started. It returns all samples.
func (m *meter) add(next sample, started time.Time) []sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	last := sample{Timestamp: started}
	if len(m.samples) > 0 {
		last = m.samples[len(m.samples)-1]
	}
	available := float64(max(1, next.Timestamp.Sub(last.Timestamp).Milliseconds())) * float64(next.CPUCount)
	next.CPUUsedPct = math.Round(min(100, 100*float64(next.cpuTimeMs-min(last.cpuTimeMs, next.cpuTimeMs))/available)*100) / 100
	m.samples = append(m.samples[max(0, len(m.samples)+1-maxSamples):], next)
	return slices.Clone(m.samples)
}

func (x *exchange) sandboxMetrics(m *fleet.Member) error {
	bounds := [2]int64{0, math.MaxInt64}
	for i, name := range []string{"start", "end"} {
		if text := x.r.URL.Query().Get(name); text != "" {
			var err error
			if bounds[i], err = strconv.ParseInt(text, 10, 64); err != nil {
				return fleet.Refusal("%s is in seconds since 1970", name)
			}
		}
	}
	var samples []sample
	if !m.Lease().IsPaused() {
		t, link, err := x.tenantOf(x.r.Context(), m)
		if err != nil {
			return err
		}
		used, err := link.Session.ProcessUsage(x.r.Context(), new(eipv1.ProcessUsageParams))
		if err != nil {
			return err
		}
		now := time.Now().UTC()
		next := sample{
			Timestamp: now, TimestampUnix: now.Unix(), MemUsed: used.GetResidentBytes(), cpuTimeMs: used.GetCpuTimeMs(),
			DiskUsed: used.GetDiskBytes() - used.GetDiskFreeBytes(), DiskTotal: used.GetDiskBytes(),
		}
		next.CPUCount, next.MemTotal = x.sizeOf(m.Spec())
		samples = t.meter.add(next, m.Lease().Started)
	}
	connect.Reply(x.w, http.StatusOK, slices.DeleteFunc(samples, func(s sample) bool { return s.TimestampUnix < bounds[0] || s.TimestampUnix > bounds[1] }))
	return nil
}

// counts are of the requests that have ended, by their Prometheus labels.
type counts struct {
	mu       sync.Mutex
	requests map[string]tally
}

type tally struct {
	count int
	took  time.Duration
}

func (c *counts) add(action, outcome string, took time.Duration) {
	labels := fmt.Sprintf("{action=%q,outcome=%q}", action, outcome)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests[labels] = tally{c.requests[labels].count + 1, c.requests[labels].took + took}
}

func (x *exchange) serverMetrics() error {
	var running, paused int
	for _, m := range x.fleet.All() {
		if m.Lease().IsPaused() {
			paused++
		} else {
			running++
		}
	}
	var text strings.Builder
	family := func(name, kind, help string) {
		fmt.Fprintf(&text, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
	}
	family("a13n_sandboxes", "gauge", "Sandboxes of all keys.")
	fmt.Fprintf(&text, "a13n_sandboxes{state=\"running\"} %d\na13n_sandboxes{state=\"paused\"} %d\n", running, paused)
	family("a13n_sandboxes_limit", "gauge", "The most sandboxes that the server keeps.")
	fmt.Fprintf(&text, "a13n_sandboxes_limit %d\n", x.fleet.MaxSandboxes)
	family("a13n_request_seconds", "summary", "The time of the requests that have ended.")
	x.counts.mu.Lock()
	for _, labels := range slices.Sorted(maps.Keys(x.counts.requests)) {
		t := x.counts.requests[labels]
		fmt.Fprintf(&text, "a13n_request_seconds_sum%s %g\na13n_request_seconds_count%[1]s %[3]d\n", labels, t.took.Seconds(), t.count)
	}
	x.counts.mu.Unlock()
	x.w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	_, _ = x.w.Write([]byte(text.String())) // the client has gone
	return nil
}
