package metrics

import (
	"os"
	"strconv"
	"strings"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// ticksPerSecond is USER_HZ, which is the same on every architecture that Go supports.
const ticksPerSecond = 100

func (k kernel) system() *eipv1.SystemMetrics {
	system := parseMemory(k.read("meminfo"))
	system.CpuTimeSeconds, system.LogicalCpuCount = parseCPU(k.read("stat"))
	system.Pressure = parsePressures(k.read("pressure/cpu"), k.read("pressure/memory"), k.read("pressure/io"))
	system.ProcessCount = k.countProcesses()
	system.ThreadCount = parseThreads(k.read("loadavg"))
	system.HandleCount = parseHandles(k.read("sys/fs/file-nr"))
	return system
}

func (k kernel) countProcesses() *uint64 {
	entries, err := os.ReadDir(k.proc)
	if err != nil {
		return nil
	}
	var count uint64
	for _, entry := range entries {
		if number(entry.Name()) != nil {
			count++
		}
	}
	if count == 0 { // procfs is not mounted
		return nil
	}
	return &count
}

// parseMemory reads /proc/meminfo.
func parseMemory(text string) *eipv1.SystemMetrics {
	counters := parseCounters(text)
	bytes := func(name string) *uint64 { return scale(counters[name], 1024) }
	return &eipv1.SystemMetrics{
		MemoryTotalBytes:      bytes("MemTotal"),
		MemoryAvailableBytes:  bytes("MemAvailable"),
		MemoryWiredBytes:      bytes("Unevictable"),
		MemoryCompressedBytes: bytes("Zswap"),
		MemoryCacheBytes:      bytes("Cached"),
		SwapTotalBytes:        bytes("SwapTotal"),
		SwapUsedBytes:         difference(bytes("SwapTotal"), bytes("SwapFree")),
		CommitTotalBytes:      bytes("Committed_AS"),
		CommitLimitBytes:      bytes("CommitLimit"),
	}
}

// parseCPU reads /proc/stat.
func parseCPU(text string) (times *eipv1.CPUTimes, cpus uint32) {
	for r := range rows(text) {
		seconds := func(i int) *float64 {
			ticks := r.number(i)
			if ticks == nil {
				return nil
			}
			return new(float64(*ticks) / ticksPerSecond)
		}
		if r[0] == "cpu" {
			times = &eipv1.CPUTimes{
				User: seconds(1), Nice: seconds(2), System: seconds(3), Idle: seconds(4),
				Iowait: seconds(5), Irq: seconds(6), Softirq: seconds(7), Steal: seconds(8),
			}
		} else if strings.HasPrefix(r[0], "cpu") {
			cpus++
		}
	}
	return times, cpus
}

// busyPercent returns the share of the time between two readings that was neither idle nor iowait.
func busyPercent(before, after *eipv1.CPUTimes) *float64 {
	if before == nil || after == nil {
		return nil
	}
	working := func(t *eipv1.CPUTimes) float64 {
		return t.GetUser() + t.GetNice() + t.GetSystem() + t.GetIrq() + t.GetSoftirq() + t.GetSteal()
	}
	resting := func(t *eipv1.CPUTimes) float64 { return t.GetIdle() + t.GetIowait() }
	// The kernel lets iowait run backwards.
	busy, idle := working(after)-working(before), max(resting(after)-resting(before), 0)
	if busy < 0 || busy+idle == 0 {
		return nil
	}
	return new(100 * (busy / (busy + idle)))
}

// parseThreads reads /proc/loadavg.
func parseThreads(text string) *uint64 {
	_, total, _ := strings.Cut(words(text).word(3), "/")
	return number(total)
}

// parseHandles reads /proc/sys/fs/file-nr.
func parseHandles(text string) *uint64 {
	r := words(text)
	return difference(r.number(0), r.number(1))
}

// parsePressures returns nil where the kernel does not track stalls.
func parsePressures(cpu, memory, io string) *eipv1.Pressures {
	all := &eipv1.Pressures{Cpu: parsePressure(cpu), Memory: parsePressure(memory), Io: parsePressure(io)}
	if all.GetCpu() == nil && all.GetMemory() == nil && all.GetIo() == nil {
		return nil
	}
	return all
}

func parsePressure(text string) *eipv1.Pressure {
	levels := map[string]*eipv1.PressureLevel{}
	for r := range rows(text) {
		pairs := r.pairs()
		avg10, avg60, avg300, total := percent(pairs["avg10"]), percent(pairs["avg60"]), percent(pairs["avg300"]), number(pairs["total"])
		if avg10 != nil && avg60 != nil && avg300 != nil && total != nil {
			levels[r[0]] = &eipv1.PressureLevel{Avg10Percent: *avg10, Avg60Percent: *avg60, Avg300Percent: *avg300, TotalUsec: *total}
		}
	}
	if levels["some"] == nil && levels["full"] == nil {
		return nil
	}
	return &eipv1.Pressure{Some: levels["some"], Full: levels["full"]}
}

// percent caps at 100, as a client refuses the whole sample for more.
func percent(word string) *float64 {
	if value, err := strconv.ParseFloat(word, 64); err == nil && value >= 0 { // false for NaN
		return new(min(value, 100))
	}
	return nil
}
