//go:build linux

package native

import (
	"debug/elf"
	"fmt"
	"runtime"
	"slices"

	"a13n-sandbox/cmd/internal/envd"
)

// findDaemon returns an a13n-envd that needs no library. Each worker is that program, started again in the
// sandbox's root with every capability, so it would load whatever the sandbox has put in a library's place.
func findDaemon() (string, error) {
	daemon, err := envd.Find()
	if err != nil || !needsLibraries(daemon) {
		return daemon, err
	}
	if forContainers, err := envd.FindNamed("a13n-envd-linux-" + runtime.GOARCH); err == nil && !needsLibraries(forContainers) {
		return forContainers, nil
	}
	return "", fmt.Errorf("%s would take its libraries from the sandbox: build it with CGO_ENABLED=0, as make does", daemon)
}

func needsLibraries(path string) bool {
	program, err := elf.Open(path)
	if err != nil {
		return false // starting it tells what it is
	}
	defer program.Close()
	return slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}
