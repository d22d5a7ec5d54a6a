package cgroupfs

import (
	"cmp"
	"errors"
	"math"
	"strconv"

	"golang.org/x/sys/unix"
)

// A Resource is something that a cgroup can limit.
type Resource int

// The resources, with the units of their Limits.
const (
	Processes Resource = iota // threads count too
	Memory                    // bytes
	CPUTime                   // milliseconds
	CPURate                   // thousandths of a processor
	ResourceCount
)

// Limits are by Resource. Zero means none.
type Limits [ResourceCount]uint64

// String returns the name of the resource's limit in requests and configuration.
func (r Resource) String() string {
	return [...]string{"process_count", "memory_bytes", "cpu_time_ms", "cpu_millicores"}[r]
}

// Controller is empty where none is needed: v2 counts CPU time in every cgroup.
func (r Resource) Controller(v2 bool) string {
	if r == CPUTime && v2 {
		return ""
	}
	return [...]string{"pids", "memory", "cpuacct", "cpu"}[r]
}

// clamp returns the nearest amount that the kernel takes.
func (r Resource) clamp(amount uint64) uint64 {
	return min(amount, Limits{Processes: 1 << 22, Memory: math.MaxInt64, CPUTime: math.MaxUint64, CPURate: math.MaxInt32}[r])
}

// Limit has the kernel hold g to an amount. CPU time it only counts.
func (g Group) Limit(r Resource, amount uint64) error {
	switch amount = r.clamp(amount); {
	case amount == 0 || r == CPUTime:
		return nil
	case r == Processes:
		return g.Write("pids.max", decimal(amount))
	case r == Memory:
		return g.limitMemory(decimal(amount))
	default:
		return g.limitRate(amount)
	}
}

func (g Group) limitMemory(bytes string) error {
	if !g.V2 {
		err := cmp.Or(g.Write("memory.limit_in_bytes", bytes), g.Write("memory.swappiness", "0"))
		if err == nil && g.Has("memory.memsw.limit_in_bytes") {
			err = g.Write("memory.memsw.limit_in_bytes", bytes)
		}
		return err
	}
	var machine unix.Sysinfo_t
	if g.Has("memory.swap.max") {
		return cmp.Or(g.Write("memory.max", bytes), g.Write("memory.swap.max", "0"))
	} else if unix.Sysinfo(&machine) != nil || machine.Totalswap > 0 {
		return errors.New("the kernel does not count swap by cgroup: boot with swapaccount=1, or turn swap off")
	}
	return g.Write("memory.max", bytes)
}

func (g Group) limitRate(millicores uint64) error {
	const leastQuota = 1000 // in microseconds, as the period is
	period := uint64(100_000)
	if millicores*period/1000 < leastQuota {
		period *= 10
	}
	quota := decimal(millicores * period / 1000)
	if g.V2 {
		return g.Write("cpu.max", quota+" "+decimal(period))
	}
	return cmp.Or(g.Write("cpu.cfs_period_us", decimal(period)), g.Write("cpu.cfs_quota_us", quota))
}

// IsCapped reports whether g, of v2, has a limit of its own on memory or CPU.
func (g Group) IsCapped() bool { return g.Count("memory.max", "") > 0 || g.Count("cpu.max", "") > 0 }

func decimal(n uint64) string { return strconv.FormatUint(n, 10) }
