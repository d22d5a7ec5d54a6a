package metrics

import (
	"net/http"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// These are the units in one second.
const (
	milli = 1e3
	micro = 1e6
)

// Serve answers a request with sample, as Prometheus text.
func Serve(w http.ResponseWriter, sample *eipv1.MetricsSample) {
	w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	_, _ = w.Write(expose(sample)) // a peer that left needs no answer
}

func expose(sample *eipv1.MetricsSample) []byte {
	s := newExposition()
	s.integer("samples_total", &sample.Sequence, "Samples taken.")
	s.seconds("sample_age_seconds", &sample.SampleAgeMs, milli, "Time since this sample was taken.")
	s.seconds("sample_duration_seconds", &sample.CollectionDurationMs, milli, "Time that this sample took.")
	exposeSystem(s.under("system"), sample.GetSystem())
	exposeFilesystems(s.under("filesystem"), "name", sample.GetFilesystems())
	exposeDisks(s.under("disk"), sample.GetDisks())
	if daemon := sample.GetDaemon(); daemon != nil {
		exposeDaemon(s, daemon)
	}
	if cgroup := sample.GetCgroupV2(); cgroup != nil {
		exposeCgroup(s.under("cgroup"), cgroup)
	}
	if network := sample.GetNetwork(); network != nil {
		exposeNetwork(s.under("network"), network)
	}
	if connections := sample.GetConnections(); connections != nil {
		exposeConnections(s.under("network"), connections)
	}
	if local := sample.GetLocalFilesystems(); local != nil {
		exposeFilesystems(s.under("mount"), "mountpoint", local.GetFilesystems())
		s.flag("mount_truncated", local.GetTruncated(), "Whether some mounts are left out.")
	}
	return s.to.text()
}

func exposeDaemon(s scope, m *eipv1.DaemonMetrics) {
	s.integer("sessions", &m.Sessions, "Open Sessions.")
	s.integer("connections", &m.Connections, "Connections from Hosts.")
	s.integer("processes", m.Processes, "Commands in all Sessions.")
	s.integer("transfers", m.Transfers, "Open file transfers.")
	s.integer("retained_output_bytes", m.RetainedOutputBytes, "Output of commands that is kept.")
}

func exposeSystem(s scope, m *eipv1.SystemMetrics) {
	if m.CpuBusyPercent != nil {
		s.real("cpu_busy_ratio", new(m.GetCpuBusyPercent()/100), "Share of CPU time spent working since the sample before.")
	}
	if t := m.GetCpuTimeSeconds(); t != nil {
		for mode, seconds := range map[string]*float64{
			"user": t.User, "nice": t.Nice, "system": t.System, "idle": t.Idle,
			"iowait": t.Iowait, "irq": t.Irq, "softirq": t.Softirq, "steal": t.Steal,
		} {
			s.with("mode", mode).real("cpu_seconds_total", seconds, "Time that all CPUs spent in a mode.")
		}
	}
	if cpus := m.GetLogicalCpuCount(); cpus > 0 {
		s.integer("cpus", new(uint64(cpus)), "Logical CPUs that are online.")
	}
	s.integer("memory_size_bytes", m.MemoryTotalBytes, "Usable memory.")
	s.integer("memory_available_bytes", m.MemoryAvailableBytes, "Memory that new work can have without swapping.")
	s.integer("memory_wired_bytes", m.MemoryWiredBytes, "Memory that cannot be evicted.")
	s.integer("memory_compressed_bytes", m.MemoryCompressedBytes, "Memory that zswap takes.")
	s.integer("memory_cache_bytes", m.MemoryCacheBytes, "Memory in the page cache.")
	s.integer("swap_size_bytes", m.SwapTotalBytes, "Swap space.")
	s.integer("swap_used_bytes", m.SwapUsedBytes, "Swap space in use.")
	s.integer("commit_bytes", m.CommitTotalBytes, "Memory promised to processes.")
	s.integer("commit_limit_bytes", m.CommitLimitBytes, "The most that strict overcommit would promise.")
	s.integer("processes", m.ProcessCount, "Processes that the daemon can see.")
	s.integer("threads", m.ThreadCount, "Threads on the machine.")
	s.integer("open_files", m.HandleCount, "Open files on the machine.")
	exposePressures(s, m.GetPressure())
}

func exposePressures(s scope, m *eipv1.Pressures) {
	for resource, pressure := range map[string]*eipv1.Pressure{"cpu": m.GetCpu(), "memory": m.GetMemory(), "io": m.GetIo()} {
		for name, level := range map[string]*eipv1.PressureLevel{"some": pressure.GetSome(), "full": pressure.GetFull()} {
			if level == nil {
				continue
			}
			s := s.with("resource", resource).with("level", name)
			s.seconds("pressure_seconds_total", &level.TotalUsec, micro, "Time for which tasks were stalled.")
			for window, percent := range map[string]float64{"10s": level.Avg10Percent, "60s": level.Avg60Percent, "300s": level.Avg300Percent} {
				s.with("window", window).real("pressure_ratio", new(percent/100), "Share of recent time for which tasks were stalled.")
			}
		}
	}
}

func exposeCgroup(s scope, m *eipv1.CgroupMetrics) {
	s.seconds("cpu_seconds_total", m.CpuUsageUsec, micro, "CPU time used.")
	s.seconds("cpu_user_seconds_total", m.CpuUserUsec, micro, "CPU time used outside the kernel.")
	s.seconds("cpu_system_seconds_total", m.CpuSystemUsec, micro, "CPU time used in the kernel.")
	s.integer("cpu_periods_total", m.CpuPeriodsTotal, "Periods of the CPU quota that have passed.")
	s.integer("cpu_throttled_periods_total", m.CpuThrottledPeriodsTotal, "Periods in which the CPU quota ran out.")
	s.seconds("cpu_throttled_seconds_total", m.CpuThrottledUsec, micro, "Time spent waiting for more CPU quota.")
	if quota := m.GetCpuMax().GetLimited(); quota != nil {
		s.seconds("cpu_quota_seconds", &quota.QuotaUsec, micro, "CPU time allowed in a period.")
		s.seconds("cpu_period_seconds", &quota.PeriodUsec, micro, "Length of a period of the CPU quota.")
	}
	s.integer("memory_bytes", m.MemoryCurrentBytes, "Memory in use.")
	if quota := m.GetMemoryMax().GetLimited(); quota != nil {
		s.integer("memory_limit_bytes", &quota.Bytes, "Memory allowed.")
	}
	e := m.GetMemoryEvents()
	for event, count := range map[string]*uint64{
		"low": e.Low, "high": e.High, "max": e.Max, "oom": e.Oom, "oom_kill": e.OomKill, "oom_group_kill": e.OomGroupKill,
	} {
		s.with("event", event).integer("memory_events_total", count, "Times that a bound on memory was met.")
	}
	s.integer("pids", m.PidsCurrent, "Processes and threads.")
	s.integer("pids_limit", m.PidsLimit, "Processes and threads allowed.")
	exposePressures(s, m.GetPressure())
	exposeDisks(s.under("disk"), m.GetIo())
}

func exposeFilesystems(s scope, label string, observed map[string]*eipv1.FilesystemObservation) {
	for name, observation := range observed {
		s, m := s.with(label, name), observation.GetMetrics()
		s.flag("up", m != nil, "Whether the file system answered.")
		if m == nil {
			continue
		}
		s.integer("size_bytes", &m.TotalBytes, "Size of the file system.")
		s.integer("free_bytes", &m.FreeBytes, "Free space.")
		s.integer("available_bytes", &m.AvailableBytes, "Free space that is not kept for root.")
		s.integer("inodes", m.TotalInodes, "Inodes, used and free.")
		s.integer("free_inodes", m.FreeInodes, "Free inodes.")
	}
}

func exposeNetwork(s scope, network *eipv1.NetworkMetrics) {
	s.flag("truncated", network.GetTruncated(), "Whether some interfaces are left out.")
	for name, m := range network.GetInterfaces() {
		s := s.with("interface", name)
		s.integer("receive_bytes_total", m.ReceivedBytes, "Bytes received.")
		s.integer("receive_packets_total", m.ReceivedPackets, "Packets received.")
		s.integer("receive_errors_total", m.ReceiveErrors, "Errors in receiving.")
		s.integer("receive_drops_total", m.ReceiveDrops, "Incoming packets dropped.")
		s.integer("transmit_bytes_total", m.TransmittedBytes, "Bytes sent.")
		s.integer("transmit_packets_total", m.TransmittedPackets, "Packets sent.")
		s.integer("transmit_errors_total", m.TransmitErrors, "Errors in sending.")
		s.integer("transmit_drops_total", m.TransmitDrops, "Outgoing packets dropped.")
	}
}

func exposeConnections(s scope, m *eipv1.ConnectionMetrics) {
	s.integer("udp_sockets", m.UdpSockets, "UDP sockets.")
	for state, count := range m.GetTcpStates() {
		s.with("state", state).integer("tcp_sockets", &count, "TCP sockets in a state.")
	}
}

func exposeDisks(s scope, disks *eipv1.DiskMetrics) {
	if disks == nil {
		return
	}
	s.flag("truncated", disks.GetTruncated(), "Whether some devices are left out.")
	for name, m := range disks.GetDevices() {
		s := s.with("device", name)
		s.integer("read_bytes_total", m.ReadBytes, "Bytes read.")
		s.integer("written_bytes_total", m.WrittenBytes, "Bytes written.")
		s.integer("reads_total", m.ReadOperations, "Reads completed.")
		s.integer("writes_total", m.WriteOperations, "Writes completed.")
		s.seconds("read_seconds_total", m.ReadTimeMs, milli, "Time that reads took.")
		s.seconds("write_seconds_total", m.WriteTimeMs, milli, "Time that writes took.")
		s.seconds("busy_seconds_total", m.BusyTimeMs, milli, "Time with a request in progress.")
		s.seconds("weighted_seconds_total", m.WeightedTimeMs, milli, "Busy time, multiplied by the requests in progress.")
		s.integer("requests", m.InProgress, "Requests in progress.")
	}
}
