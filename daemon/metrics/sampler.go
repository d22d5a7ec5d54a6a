// Package metrics measures the machine, for device.metrics and for Prometheus.
// What cannot be measured is left out.
package metrics

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	defaultInterval = 10 * time.Second
	// patience is how long a sample waits for the paths that may be on a hung mount.
	patience = 500 * time.Millisecond
)

// Options configure a Sampler.
type Options struct {
	// SampleInterval is how long a sample is served for. Zero means 10 seconds.
	SampleInterval time.Duration
	// Filesystems names paths whose file systems are to be measured.
	Filesystems map[string]string
	// CgroupDirectory is a cgroup v2. Empty means the one this process is in.
	CgroupDirectory string
}

// A Sampler measures only when asked, so it costs an idle daemon nothing and
// needs no closing. It is safe for concurrent use.
type Sampler struct {
	options Options
	daemon  func() *eipv1.DaemonMetrics
	kernel  kernel
	latest  atomic.Pointer[snapshot]

	turn        chan struct{} // holds a token while a caller collects
	filesystems prober[*eipv1.FilesystemMetrics]
	cgroups     prober[*eipv1.CgroupMetrics]
}

// A snapshot does not change once it is stored.
type snapshot struct {
	sample *eipv1.MetricsSample
	taken  time.Time
}

// New returns a Sampler that calls daemon once for each sample.
func New(options Options, daemon func() *eipv1.DaemonMetrics) *Sampler {
	options.SampleInterval = cmp.Or(options.SampleInterval, defaultInterval)
	return &Sampler{
		options:     options,
		daemon:      daemon,
		kernel:      kernel{proc: "/proc", sys: "/sys"},
		turn:        make(chan struct{}, 1),
		filesystems: prober[*eipv1.FilesystemMetrics]{measure: measureFilesystem},
		cgroups:     prober[*eipv1.CgroupMetrics]{measure: measureCgroup},
	}
}

// Interval returns how long a sample is served for.
func (s *Sampler) Interval() time.Duration { return s.options.SampleInterval }

// Sample returns a copy of the latest sample, after taking a new one if that is
// due. If ctx ends while another caller is taking it, Sample returns the one
// before, or nil if there was none.
func (s *Sampler) Sample(ctx context.Context) *eipv1.MetricsSample {
	if s.isDue() {
		select {
		case s.turn <- struct{}{}:
			if s.isDue() {
				s.latest.Store(s.collect(s.latest.Load()))
			}
			<-s.turn
		case <-ctx.Done():
		}
	}
	latest := s.latest.Load()
	if latest == nil {
		return nil
	}
	sample := proto.CloneOf(latest.sample)
	sample.SampleAgeMs = uint64(time.Since(latest.taken).Milliseconds())
	return sample
}

func (s *Sampler) isDue() bool {
	latest := s.latest.Load()
	return latest == nil || time.Since(latest.taken) >= s.Interval()
}

// collect takes no context: every caller shares the sample, so one caller's deadline must not leave it incomplete.
func (s *Sampler) collect(previous *snapshot) *snapshot {
	began := time.Now()
	sample := &eipv1.MetricsSample{
		Sequence:    1,
		SampledAt:   timestamppb.New(began),
		System:      s.kernel.system(),
		Network:     s.kernel.network(),
		Disks:       s.kernel.disks(),
		Connections: s.kernel.connections(),
		Daemon:      s.daemon(),
	}
	if previous != nil {
		sample.Sequence += previous.sample.GetSequence()
		sample.System.CpuBusyPercent = busyPercent(previous.sample.GetSystem().GetCpuTimeSeconds(), sample.GetSystem().GetCpuTimeSeconds())
	}
	s.probePaths(sample)
	sample.CollectionDurationMs = uint64(time.Since(began).Milliseconds())
	return &snapshot{sample: sample, taken: began}
}

// probePaths fills in the file systems and the cgroup.
func (s *Sampler) probePaths(sample *eipv1.MetricsSample) {
	mounts := parseMounts(s.kernel.read("self/mountinfo"))
	local, truncated := localMountPoints(mounts)
	cgroup := cmp.Or(s.options.CgroupDirectory, ownCgroup(s.kernel.read("self/cgroup"), mounts))

	var paths []string
	for _, named := range []map[string]string{s.options.Filesystems, local} {
		for _, path := range named {
			paths = append(paths, path)
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	awaitFilesystems := s.filesystems.start(paths...)
	if cgroup != "" {
		sample.CgroupV2 = s.cgroups.start(cgroup)(ctx)[cgroup]
	}
	measured := awaitFilesystems(ctx)

	sample.Filesystems = observations(s.options.Filesystems, measured)
	if len(mounts) > 0 {
		sample.LocalFilesystems = &eipv1.FilesystemInventory{Filesystems: observations(local, measured), Truncated: truncated}
	}
}
