package process

import (
	"context"
	"os"

	"golang.org/x/sys/unix"

	"a13n-sandbox/identity"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/internal/proctree"
)

// Usage serves process.usage.
func (s *Service) Usage(context.Context, *eipv1.ProcessUsageParams) (*eipv1.ProcessUsageResult, error) {
	table, err := proctree.Scan()
	if err != nil {
		return nil, err
	}
	// A confined Session has a /proc of its own, in which its companions' commands show too.
	own := table.Descendants(os.Getpid())
	if s.setup.GetJail() != nil {
		own = table.Descendants(1)
	}
	used := &eipv1.ProcessUsageResult{Home: identity.ParseEnvironment(s.setup.GetCommands().GetEnvironment())["HOME"]}
	for _, p := range append(own, table[os.Getpid()]) {
		cpu, resident := p.Usage()
		used.CpuTimeMs, used.ResidentBytes = used.GetCpuTimeMs()+uint64(cpu.Milliseconds()), used.GetResidentBytes()+resident
	}
	var disk unix.Statfs_t
	if unix.Statfs(s.directory, &disk) == nil {
		used.DiskBytes, used.DiskFreeBytes = disk.Blocks*uint64(disk.Bsize), disk.Bavail*uint64(disk.Bsize)
	}
	return used, nil
}
