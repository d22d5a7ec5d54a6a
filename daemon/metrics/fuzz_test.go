package metrics

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// One value that a client or a scraper refuses would cost it the whole sample.
func FuzzAnyKernelTextGivesAValidSample(f *testing.F) {
	for _, text := range []string{
		"MemTotal: 16 kB\nMemAvailable: 8 kB\nSwapTotal: 4 kB\nSwapFree: 2 kB\n",
		"cpu 1 2 3 4 5 6 7 8 9 10\ncpu0 1 2 3 4 5 6 7 8 9 10\n",
		"some avg10=1.50 avg60=0.00 avg300=NaN total=7\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=0\n",
		"0.1 0.2 0.3 4/5 6\n",
		"  e\"th\\0: 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16\n",
		"8 0 sda 1 2 3 4 5 6 7 8 9 10 11\n",
		"8:0 rbytes=1 wbytes=2 rios=3 wios=4\n",
		"sl local remote st\n0: 0100007F:1F90 00000000:0000 0A\n",
		"1 0 8:1 / /my\\040disk\xff rw - ext4 /dev/a rw\n",
		"50000 100000\n",
	} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		system := parseMemory(text)
		system.CpuTimeSeconds, system.LogicalCpuCount = parseCPU(text)
		system.Pressure, system.ThreadCount, system.HandleCount = parsePressures(text, text, text), parseThreads(text), parseHandles(text)
		parseSockets(strings.NewReader(text))
		localMountPoints(parseMounts(text))
		sample := &eipv1.MetricsSample{
			Sequence: 1, SampledAt: timestamppb.Now(), System: system, Network: parseInterfaces(text),
			Disks: parseDisks(text, func(string) bool { return false }), CgroupV2: parseCgroup(func(string) string { return text }),
		}
		assertFitsTheWire(t, sample)
		parseExposition(t, expose(sample))
	})
}
