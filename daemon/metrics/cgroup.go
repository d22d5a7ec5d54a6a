package metrics

import (
	"cmp"
	"path/filepath"
	"strings"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
)

// ownCgroup returns the directory of the cgroup v2 in /proc/self/cgroup, or "" if no mount shows it.
func ownCgroup(membership string, mounts []mount) string {
	for line := range strings.Lines(membership) {
		own, ok := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "0::")
		// A path through ".." is outside the cgroup namespace.
		if !ok || own != filepath.Clean(own) {
			continue
		}
		for _, m := range mounts {
			if below, ok := subpath.Name(m.root, own); ok && m.kind == "cgroup2" {
				return filepath.Join(m.point, below)
			}
		}
	}
	return ""
}

func measureCgroup(dir string) *eipv1.CgroupMetrics {
	return parseCgroup(func(name string) string { return readFile(dir, name) })
}

// parseCgroup returns nil for what is not a cgroup v2.
func parseCgroup(file func(name string) string) *eipv1.CgroupMetrics {
	cpu, events := parseCounters(file("cpu.stat")), parseCounters(file("memory.events"))
	if cpu["usage_usec"] == nil { // v2 has it with or without the controller, and v1 never
		return nil
	}
	cgroup := &eipv1.CgroupMetrics{
		CpuUsageUsec:             cpu["usage_usec"],
		CpuUserUsec:              cpu["user_usec"],
		CpuSystemUsec:            cpu["system_usec"],
		CpuPeriodsTotal:          cpu["nr_periods"],
		CpuThrottledPeriodsTotal: cpu["nr_throttled"],
		CpuThrottledUsec:         cpu["throttled_usec"],
		CpuMax:                   parseCPUMax(file("cpu.max")),
		MemoryCurrentBytes:       words(file("memory.current")).number(0),
		MemoryMax:                parseMemoryMax(file("memory.max")),
		MemoryEvents: &eipv1.MemoryEvents{
			Low: events["low"], High: events["high"], Max: events["max"],
			Oom: events["oom"], OomKill: events["oom_kill"], OomGroupKill: events["oom_group_kill"],
		},
		Pressure:    cmp.Or(parsePressures(file("cpu.pressure"), file("memory.pressure"), file("io.pressure")), &eipv1.Pressures{}),
		PidsCurrent: words(file("pids.current")).number(0),
		Io:          parseCgroupIO(file("io.stat")),
	}
	if limit := words(file("pids.max")).word(0); limit == "max" || number(limit) != nil {
		cgroup.PidsLimit, cgroup.PidsUnlimited = number(limit), new(limit == "max")
	}
	return cgroup
}

func parseCPUMax(text string) *eipv1.CPUMax {
	r := words(text)
	switch quota, period := r.number(0), r.number(1); {
	case r.word(0) == "max":
		return &eipv1.CPUMax{Kind: &eipv1.CPUMax_Unlimited{Unlimited: &eipv1.Unlimited{}}}
	case quota != nil && period != nil && *quota > 0 && *period > 0:
		return &eipv1.CPUMax{Kind: &eipv1.CPUMax_Limited{Limited: &eipv1.CPUQuota{QuotaUsec: *quota, PeriodUsec: *period}}}
	default:
		return nil
	}
}

func parseMemoryMax(text string) *eipv1.MemoryMax {
	switch limit := words(text).word(0); {
	case limit == "max":
		return &eipv1.MemoryMax{Kind: &eipv1.MemoryMax_Unlimited{Unlimited: &eipv1.Unlimited{}}}
	case number(limit) != nil:
		return &eipv1.MemoryMax{Kind: &eipv1.MemoryMax_Limited{Limited: &eipv1.MemoryQuota{Bytes: *number(limit)}}}
	default:
		return nil
	}
}

// parseCgroupIO reads io.stat, which names a device by its numbers.
func parseCgroupIO(text string) *eipv1.DiskMetrics {
	devices := map[string]*eipv1.DiskIOMetrics{}
	for r := range rows(text) {
		if major, minor, _ := strings.Cut(r[0], ":"); number(major) == nil || number(minor) == nil {
			continue
		}
		pairs := r.pairs()
		devices[r[0]] = &eipv1.DiskIOMetrics{
			Identity:  r[0],
			ReadBytes: number(pairs["rbytes"]), ReadOperations: number(pairs["rios"]),
			WrittenBytes: number(pairs["wbytes"]), WriteOperations: number(pairs["wios"]),
		}
	}
	if len(devices) == 0 {
		return nil
	}
	return &eipv1.DiskMetrics{Devices: devices, Truncated: trim(devices, maxDevices)}
}
