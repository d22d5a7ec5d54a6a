package metrics

import (
	"fmt"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// absent stands for a nil message.
const absent = "absent"

// assertMessage takes want in protobuf's text format.
func assertMessage(t *testing.T, want string, got proto.Message) {
	t.Helper()
	if want == absent {
		assert.Nil(t, got)
		return
	}
	expected := got.ProtoReflect().New().Interface()
	require.NoError(t, prototext.Unmarshal([]byte(want), expected))
	assert.True(t, proto.Equal(expected, got), "want %v\n got %v", expected, got)
}

func cgroupOf(files map[string]string) *eipv1.CgroupMetrics {
	return parseCgroup(func(name string) string { return files[name] })
}

func limitedCgroup() *eipv1.CgroupMetrics {
	return cgroupOf(map[string]string{
		"cpu.stat":       "usage_usec 1500000\nuser_usec 2\nsystem_usec 3\nnr_periods 4\nnr_throttled 5\nthrottled_usec 6\n",
		"cpu.max":        "50000 100000\n",
		"memory.current": "7\n",
		"memory.max":     "0\n",
		"memory.events":  "low 8\nhigh 9\nmax 10\noom 11\noom_kill 12\noom_group_kill 13\n",
		"pids.current":   "14\n",
		"pids.max":       "15\n",
		"io.pressure":    "full avg10=25.00 avg60=2.00 avg300=3.00 total=4\n",
		"io.stat":        "8:0 rbytes=1 wbytes=2 rios=3 wios=4 dbytes=5 dios=6\n(unknown) rbytes=1\n",
	})
}

func TestParsers(t *testing.T) {
	times := func(text string) *eipv1.CPUTimes { times, _ := parseCPU(text); return times }
	disks := func(text string) *eipv1.DiskMetrics {
		return parseDisks(text, func(device string) bool { return device == "8:1" })
	}
	for name, test := range map[string]struct {
		got  proto.Message
		want string
	}{
		"memory": {
			parseMemory("MemTotal:  1 kB\nMemAvailable: 2 kB\nCached: 3 kB\nUnevictable: 4 kB\nSwapTotal: 9 kB\nSwapFree: 4 kB\n" +
				"Zswap: 0 kB\nCommitLimit: 6 kB\nCommitted_AS: 7 kB\n"),
			`memory_total_bytes:1024 memory_available_bytes:2048 memory_cache_bytes:3072 memory_wired_bytes:4096 swap_total_bytes:9216
			swap_used_bytes:5120 memory_compressed_bytes:0 commit_limit_bytes:6144 commit_total_bytes:7168`,
		},
		"memory that makes no sense": {parseMemory("MemTotal:\nCached: -1 kB\nSwapTotal: 1 kB\nSwapFree: 2 kB\n"), "swap_total_bytes:1024"},

		"cpu":           {times("cpu  150 200 300 400 500 600 700 800 9 9\ncpu0 1\n"), "user:1.5 nice:2 system:3 idle:4 iowait:5 irq:6 softirq:7 steal:8"},
		"cpu, in short": {times("cpu 100 0 0 200"), "user:1 nice:0 system:0 idle:2"},
		"no cpu":        {times(""), absent},

		"pressure": {
			parsePressure("some avg10=1.50 avg60=2.00 avg300=100.01 total=4\nfull avg10=0.00 avg60=0.00 avg300=0.00 total=0\n"),
			"some{avg10_percent:1.5 avg60_percent:2 avg300_percent:100 total_usec:4} full{}",
		},
		"pressure that makes no sense": {parsePressure("some avg10=NaN avg60=1 avg300=1 total=1\nfull avg10=-1 avg60=1 avg300=1 total=1"), absent},
		"no pressure":                  {parsePressures("", "", ""), absent},

		"interfaces": {
			parseInterfaces("Inter-|   Receive\n face |bytes\n  eth0:1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16\n"),
			`interfaces{key:"eth0" value{identity:"eth0" received_bytes:1 received_packets:2 receive_errors:3 receive_drops:4
			transmitted_bytes:9 transmitted_packets:10 transmit_errors:11 transmit_drops:12}}`,
		},
		"interface that is not UTF-8": {parseInterfaces("e\xff: 1 2\n"), "truncated:true"},
		"no interfaces":               {parseInterfaces(""), absent},

		"disks": {
			disks("7 0 loop0 0 0 0 0 0 0 0 0 0 0 0\n8 0 sda 1 2 3 4 5 6 7 8 9 10 11 12\n8 1 sda1 1 2 3 4 5 6 7 8 9 10 11\n8 2\n"),
			`devices{key:"sda" value{identity:"8:0" read_operations:1 read_bytes:1536 read_time_ms:4 write_operations:5 written_bytes:3584
			write_time_ms:8 in_progress:9 busy_time_ms:10 weighted_time_ms:11}}`,
		},
		"no disks": {disks(""), absent},

		"file system": {
			describeFilesystem(&unix.Statfs_t{Bsize: 99, Frsize: 10, Blocks: 3, Bfree: 2, Bavail: 1, Files: 5, Ffree: 4}),
			"total_bytes:30 free_bytes:20 available_bytes:10 total_inodes:5 free_inodes:4 available_inodes:4",
		},
		"file system without inodes": {describeFilesystem(&unix.Statfs_t{Bsize: 10, Blocks: 3}), "total_bytes:30"},

		"cgroup with limits": {
			limitedCgroup(),
			`cpu_usage_usec:1500000 cpu_user_usec:2 cpu_system_usec:3 cpu_periods_total:4 cpu_throttled_periods_total:5 cpu_throttled_usec:6
			cpu_max{limited{quota_usec:50000 period_usec:100000}} memory_current_bytes:7 memory_max{limited{}}
			memory_events{low:8 high:9 max:10 oom:11 oom_kill:12 oom_group_kill:13} pids_current:14 pids_limit:15 pids_unlimited:false
			pressure{io{full{avg10_percent:25 avg60_percent:2 avg300_percent:3 total_usec:4}}}
			io{devices{key:"8:0" value{identity:"8:0" read_bytes:1 written_bytes:2 read_operations:3 write_operations:4}}}`,
		},
		"cgroup without limits": {
			cgroupOf(map[string]string{"cpu.stat": "usage_usec 1\n", "cpu.max": "max 100000\n", "memory.max": "max\n", "pids.max": "max\n"}),
			"cpu_usage_usec:1 cpu_max{unlimited{}} memory_max{unlimited{}} pids_unlimited:true memory_events{} pressure{}",
		},
		"cgroup without controllers": {cgroupOf(map[string]string{"cpu.stat": "usage_usec 0\n"}), "cpu_usage_usec:0 memory_events{} pressure{}"},
		"cgroup v1":                  {cgroupOf(map[string]string{"cpu.stat": "nr_periods 0\n"}), absent},
		"quota of nothing":           {parseCPUMax("0 100000"), absent},
	} {
		t.Run(name, func(t *testing.T) { assertMessage(t, test.want, test.got) })
	}
}

func TestCounts(t *testing.T) {
	_, cpus := parseCPU("cpu 1\ncpu0 1\ncpu7 1\nintr 5\n")
	assert.EqualValues(t, 2, cpus)
	assert.Equal(t, new(uint64(321)), parseThreads("0.10 0.20 0.30 2/321 999\n"))
	assert.Equal(t, new(uint64(90)), parseHandles("100\t10\t9223372036854775807\n"))
	assert.Nil(t, parseThreads(""))
	assert.Nil(t, parseHandles(""))

	const heading = "sl local_address rem_address st\n"
	assert.Equal(t, map[string]uint64{"listen": 2, "established": 1, "unknown": 1},
		parseSockets(strings.NewReader(heading+"0: a b 0A\n1: a b 01\n"+heading+"0: a b 0A\n1: a b 7F\n")))
	assert.Nil(t, parseSockets(iotest.ErrReader(unix.EIO)))
}

func TestBusyPercent(t *testing.T) {
	before, _ := parseCPU("cpu 100 100 100 100 100 100 100 100")
	for after, want := range map[string]*float64{
		"cpu 200 200 200 200 200 200 200 200": new(75.0),
		"cpu 100 100 100 200 100 100 100 100": new(0.0),
		"cpu 107 100 100 100 50 100 100 100":  new(100.0),
		"cpu 100 100 100 100 100 100 100 100": nil,
		"cpu 0 0 0 900 0 0 0 0":               nil,
		"":                                    nil,
	} {
		times, _ := parseCPU(after)
		assert.Equal(t, want, busyPercent(before, times), after)
	}
}

func TestLocalMountsAreStorageAndCountOnce(t *testing.T) {
	points, truncated := localMountPoints(parseMounts(`1 0 0:1 / / rw - overlay overlay rw
2 1 0:2 / /proc rw shared:1 master:2 - proc proc rw
3 1 0:3 / /dev rw - tmpfs tmpfs rw
4 3 0:4 / /dev/shm rw - tmpfs shm rw
5 1 8:1 /volume /my\040work\134040 rw shared:3 - ext4 /dev/sda1 rw
6 1 8:1 /hosts /etc/hosts rw - ext4 /dev/sda1 rw
7 1 8:2 / /covered rw - xfs /dev/sda2 rw
8 7 0:5 / /covered rw - nfs4 server:/ rw
9 1 0:6 / /development rw - tmpfs tmpfs rw
cut short -
`))
	assert.Equal(t, map[string]string{"/": "/", "/dev/shm": "/dev/shm", `/my work\040`: `/my work\040`, "/development": "/development"}, points)
	assert.False(t, truncated)
}

func TestMapsStayWithinWhatClientsAccept(t *testing.T) {
	lines := func(n int, format string) string {
		var text []byte
		for i := range n {
			text = fmt.Appendf(text, format+"\n", i)
		}
		return string(text)
	}
	for extra := range 2 {
		network := parseInterfaces(lines(64+extra, "veth%d: 1"))
		disks := parseDisks(lines(64+extra, "8 %[1]d sd%[1]d 1"), func(string) bool { return false })
		io := parseCgroupIO(lines(64+extra, "8:%d rbytes=1"))
		points, truncated := localMountPoints(parseMounts(lines(16+extra, "1 0 8:%[1]d / /%[1]d rw - ext4")))
		assert.Equal(t, []int{64, 64, 64, 16}, []int{len(network.GetInterfaces()), len(disks.GetDevices()), len(io.GetDevices()), len(points)})
		assert.NotContains(t, []bool{network.GetTruncated(), disks.GetTruncated(), io.GetTruncated(), truncated}, extra == 0)
	}
}

func TestOwnCgroup(t *testing.T) {
	for _, test := range []struct{ membership, root, kind, want string }{
		{"0::/\n", "/", "cgroup2", "/cg"},
		{"1:cpu:/x\n0::/a/b\n", "/", "cgroup2", "/cg/a/b"},
		{"0::/docker/abc\n", "/docker/abc", "cgroup2", "/cg"},
		{"0::/docker/abcd\n", "/docker/abc", "cgroup2", ""},
		{"0::/../other\n", "/", "cgroup2", ""},
		{"0::/\n", "/", "cgroup", ""},
		{"1:cpu:/\n", "/", "cgroup2", ""},
	} {
		assert.Equal(t, test.want, ownCgroup(test.membership, []mount{{root: test.root, point: "/cg", kind: test.kind}}), "%+v", test)
	}
}
