// Package procfs asks the kernel about processes, for tests and benchmarks.
package procfs

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// A Process is one entry of /proc.
type Process struct {
	PID, Parent int
	Zombie      bool
	// CommandLine has a space between its words.
	CommandLine string
}

// Processes lists all processes, but for those that end meanwhile.
func Processes() []Process {
	entries, _ := os.ReadDir("/proc")
	var processes []Process
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		stat := read(pid, "stat")
		// The name before the last bracket may hold anything.
		fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
		if len(fields) < 2 {
			continue
		}
		parent, _ := strconv.Atoi(fields[1])
		commandLine := strings.ReplaceAll(strings.TrimSuffix(read(pid, "cmdline"), "\x00"), "\x00", " ")
		processes = append(processes, Process{pid, parent, fields[0] == "Z", commandLine})
	}
	return processes
}

// Descendants lists the processes below one, parents first.
func Descendants(pid int) []Process {
	children := map[int][]Process{}
	for _, p := range Processes() {
		children[p.Parent] = append(children[p.Parent], p)
	}
	found := children[pid]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i].PID]...)
	}
	return found
}

// Memory returns a size in bytes from one of a process's files, such as VmRSS from status.
func Memory(pid int, file, key string) (int64, error) {
	content, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	if err != nil {
		return 0, err
	}
	var kibibytes int64
	_, rest, _ := strings.Cut(string(content), "\n"+key+":")
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		return 0, fmt.Errorf("read %s from /proc/%d/%s: %w", key, pid, file, err)
	}
	return kibibytes << 10, nil
}

func read(pid int, file string) string {
	content, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, file))
	return string(content)
}

// Status returns the fields of the status file in a process's or a thread's directory. It is empty if that has gone.
func Status(directory string) map[string]string {
	content, _ := os.ReadFile(directory + "/status")
	fields := map[string]string{}
	for line := range strings.Lines(string(content)) {
		name, value, _ := strings.Cut(line, ":")
		fields[name] = strings.TrimSpace(value)
	}
	return fields
}
