package main

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"strings"
)

// describeMachine names the hardware, the kernel and the compiler.
func describeMachine() string {
	processor := runtime.GOARCH
	cpuinfo, _ := os.ReadFile("/proc/cpuinfo")
	if model := regexp.MustCompile(`(?m)^model name\s*: (.+)$`).FindSubmatch(cpuinfo); model != nil {
		processor = string(model[1])
	}
	if regexp.MustCompile(`\bhypervisor\b`).Match(cpuinfo) {
		processor += ", virtual"
	}
	release, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	kernel, _, _ := strings.Cut(strings.TrimSpace(string(release)), "-")
	return fmt.Sprintf("%d cores (%s), Linux %s and Go %s", runtime.NumCPU(), processor, kernel, strings.TrimPrefix(runtime.Version(), "go"))
}
