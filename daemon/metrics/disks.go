package metrics

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// sectorBytes is the unit of /proc/diskstats, whatever the disk's own.
const sectorBytes = 512

func (k kernel) disks() *eipv1.DiskMetrics {
	return parseDisks(k.read("diskstats"), func(device string) bool {
		_, err := os.Stat(filepath.Join(k.sys, "dev/block", device, "partition"))
		return err == nil
	})
}

// parseDisks reads /proc/diskstats. It leaves out partitions, whose work their
// disks count too, and the devices that were never used.
func parseDisks(text string, isPartition func(device string) bool) *eipv1.DiskMetrics {
	if text == "" {
		return nil
	}
	devices := map[string]*eipv1.DiskIOMetrics{}
	for r := range rows(text) {
		if r.number(0) == nil || r.number(1) == nil || len(r) < 4 {
			continue
		}
		device := strings.Join(r[:2], ":")
		if used := slices.ContainsFunc(r[3:], func(counter string) bool { return counter != "0" }); !used || isPartition(device) {
			continue
		}
		devices[r[2]] = &eipv1.DiskIOMetrics{
			Identity:       device,
			ReadOperations: r.number(3), ReadBytes: scale(r.number(5), sectorBytes), ReadTimeMs: r.number(6),
			WriteOperations: r.number(7), WrittenBytes: scale(r.number(9), sectorBytes), WriteTimeMs: r.number(10),
			InProgress: r.number(11), BusyTimeMs: r.number(12), WeightedTimeMs: r.number(13),
		}
	}
	return &eipv1.DiskMetrics{Devices: devices, Truncated: trim(devices, maxDevices)}
}
