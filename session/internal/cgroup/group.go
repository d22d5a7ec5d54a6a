package cgroup

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// lodging is the v2 cgroup to which the processes of the daemon's own move:
// one that has processes cannot hand controllers down.
const lodging = "a13n-envd.rest"

// A group is a directory of one hierarchy. The zero value has no files.
type group struct {
	path string
	v2   bool
}

func (g group) file(name string) string { return filepath.Join(g.path, name) }

func (g group) child(name string) group { return group{g.file(name), g.v2} }

// either picks a file's name or a value by version.
func (g group) either(v1, v2 string) string {
	if g.v2 {
		return v2
	}
	return v1
}

func (g group) has(name string) bool { return unix.Access(g.file(name), unix.F_OK) == nil }

func (g group) words(name string) []string {
	if g.path == "" {
		return nil
	}
	content, _ := os.ReadFile(g.file(name))
	return strings.Fields(string(content))
}

func (g group) lists(name, word string) bool { return slices.Contains(g.words(name), word) }

// count reads the number after key, or with no key the first. What is missing is zero.
func (g group) count(name, key string) uint64 {
	words := g.words(name)
	at := slices.Index(words, key) + 1
	if at == len(words) || at == 0 && key != "" {
		return 0
	}
	n, _ := strconv.ParseUint(words[at], 10, 64)
	return n
}

func (g group) write(name, value string) error {
	file, err := os.OpenFile(g.file(name), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(value)
	return err
}

func decimal(n uint64) string { return strconv.FormatUint(n, 10) }

// limit has the kernel hold g to an amount. CPU time it only counts.
func (g group) limit(r Resource, amount uint64) error {
	switch {
	case amount == 0 || r == CPUTime:
		return nil
	case r == Processes:
		const mostPIDs = 1 << 22
		return g.write("pids.max", decimal(min(amount, mostPIDs)))
	case r == Memory:
		return g.limitMemory(decimal(min(amount, math.MaxInt64)))
	default:
		return g.limitRate(min(amount, math.MaxInt32))
	}
}

func (g group) limitMemory(bytes string) error {
	if !g.v2 {
		err := cmp.Or(g.write("memory.limit_in_bytes", bytes), g.write("memory.swappiness", "0"))
		if err == nil && g.has("memory.memsw.limit_in_bytes") {
			err = g.write("memory.memsw.limit_in_bytes", bytes)
		}
		return err
	}
	var machine unix.Sysinfo_t
	if g.has("memory.swap.max") {
		return cmp.Or(g.write("memory.max", bytes), g.write("memory.swap.max", "0"))
	} else if unix.Sysinfo(&machine) != nil || machine.Totalswap > 0 {
		return errors.New("the kernel does not count swap by cgroup: boot with swapaccount=1, or turn swap off")
	}
	return g.write("memory.max", bytes)
}

func (g group) limitRate(millicores uint64) error {
	const leastQuota = 1000 // in microseconds, as the period is
	period := uint64(100_000)
	if millicores*period/1000 < leastQuota {
		period *= 10
	}
	quota := decimal(millicores * period / 1000)
	if g.v2 {
		return g.write("cpu.max", quota+" "+decimal(period))
	}
	return cmp.Or(g.write("cpu.cfs_period_us", decimal(period)), g.write("cpu.cfs_quota_us", quota))
}

// cpuLeft returns how much of a limit in milliseconds g has yet to use.
func (g group) cpuLeft(limit uint64) time.Duration {
	allowed := time.Duration(min(limit, uint64(math.MaxInt64/time.Millisecond))) * time.Millisecond
	if g.v2 {
		return allowed - time.Duration(g.count("cpu.stat", "usage_usec"))*time.Microsecond
	}
	return allowed - time.Duration(g.count("cpuacct.usage", ""))
}

// handDown gives g's children a v2 controller.
func (g group) handDown(controller string) error {
	if g.lists("cgroup.subtree_control", controller) {
		return nil
	}
	const attempts = 100 // processes may fork while they are being moved
	for range attempts {
		// The root of all, which alone has no type, may keep its processes.
		if pids := g.words("cgroup.procs"); len(pids) > 0 && g.has("cgroup.type") {
			if err := g.checkOccupants(pids); err != nil {
				return err
			}
			if err := g.child(lodging).admit(pids); err != nil {
				return err
			}
		} else if err := g.write("cgroup.subtree_control", "+"+controller); !errors.Is(err, unix.EBUSY) {
			return err
		}
		time.Sleep(time.Millisecond)
	}
	return fmt.Errorf("the cgroup %s has processes that cannot be moved: give the daemon a cgroup of its own", g.path)
}

func (g group) admit(pids []string) error {
	if err := os.Mkdir(g.path, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	for _, pid := range pids {
		if err := g.write("cgroup.procs", pid); err != nil && !errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return nil
}

// A set is one cgroup's directory for each resource. Resources may share one, or have none.
type set [resourceCount]group

// distinct lists the set's directories, the one that can stop forks first.
func (s set) distinct() (groups []group) {
	for _, g := range s {
		if g.path != "" && !slices.Contains(groups, g) {
			groups = append(groups, g)
		}
	}
	return groups
}
