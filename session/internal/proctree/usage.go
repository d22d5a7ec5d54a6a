package proctree

import (
	"bytes"
	"os"
	"strconv"
	"time"
)

// clockTick is the same on every architecture that Go runs Linux on.
const clockTick = 10 * time.Millisecond

// Usage returns the processor time of p and of the children that it has waited for, and its memory. Both are zero once it has gone.
func (p Process) Usage() (cpu time.Duration, residentBytes uint64) {
	const firstTime, lastTime, resident = 11, 14, 21
	text, _ := os.ReadFile("/proc/" + strconv.Itoa(p.PID) + "/stat")
	fields := bytes.Fields(text[bytes.LastIndexByte(text, ')')+1:])
	if len(fields) <= resident {
		return 0, 0
	}
	for _, field := range fields[firstTime : lastTime+1] {
		ticks, _ := strconv.ParseInt(string(field), 10, 64)
		cpu += time.Duration(ticks) * clockTick
	}
	pages, _ := strconv.ParseUint(string(fields[resident]), 10, 64)
	return cpu, pages * uint64(os.Getpagesize())
}
