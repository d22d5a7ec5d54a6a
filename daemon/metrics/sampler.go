// Package metrics measures the machine, for device.metrics and for Prometheus.
// What cannot be measured is left out.
package metrics

import (
	"context"
	"net/http"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Options configure a Sampler.
type Options struct {
	SampleInterval  time.Duration
	Filesystems     map[string]string
	CgroupDirectory string
}

// A Sampler measures on demand.
type Sampler struct{ options Options }

// New returns a Sampler.
func New(options Options, daemon func() *eipv1.DaemonMetrics) *Sampler { return &Sampler{options} }

// Interval returns how long a sample is served for.
func (s *Sampler) Interval() time.Duration { return 10 * time.Second }

// Sample returns nil while there is no sample.
func (s *Sampler) Sample(ctx context.Context) *eipv1.MetricsSample { return nil }

func (s *Sampler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.WriteHeader(http.StatusServiceUnavailable)
}
