package metrics

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// The tests run on synctest's clock, which stands still while a system call is in progress.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func threeSessions() *eipv1.DaemonMetrics { return &eipv1.DaemonMetrics{Sessions: 3} }

func assertFitsTheWire(t *testing.T, sample *eipv1.MetricsSample) {
	t.Helper()
	assert.NoError(t, wire.UnmarshalJSON(wire.AppendJSON(nil, wire.Newest, sample), wire.Newest, &eipv1.MetricsSample{}))
}

func TestASampleAgreesWithTheKernel(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	loopback, err := net.InterfaceByName("lo")
	require.NoError(t, err)
	var machine unix.Sysinfo_t
	require.NoError(t, unix.Sysinfo(&machine))

	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		sample := New(Options{Filesystems: map[string]string{"work": dir, "same": dir, "gone": dir + "/gone"}}, threeSessions).Sample(t.Context())
		assertFitsTheWire(t, sample)

		system := sample.GetSystem()
		assert.Equal(t, uint64(machine.Unit)*machine.Totalram, system.GetMemoryTotalBytes())
		assert.GreaterOrEqual(t, int(system.GetLogicalCpuCount()), runtime.NumCPU())
		assert.Positive(t, system.GetCpuTimeSeconds().GetUser())
		assert.Positive(t, system.GetProcessCount())
		assert.Positive(t, system.GetThreadCount())
		assert.Equal(t, "lo:"+strconv.Itoa(loopback.Index), sample.GetNetwork().GetInterfaces()["lo"].GetIdentity())
		assert.Positive(t, sample.GetConnections().GetTcpStates()["listen"])
		assert.Positive(t, sample.GetFilesystems()["work"].GetMetrics().GetTotalBytes())
		assert.NotNil(t, sample.GetFilesystems()["same"].GetMetrics())
		assertMessage(t, "", sample.GetFilesystems()["gone"])
		assert.NotEmpty(t, sample.GetLocalFilesystems().GetFilesystems())
		assert.EqualValues(t, 3, sample.GetDaemon().GetSessions())
	})
}

func TestWithoutProcfsASampleIsStillValid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(Options{}, func() *eipv1.DaemonMetrics { return nil })
		s.kernel.proc = t.TempDir()
		sample := s.Sample(t.Context())
		assertFitsTheWire(t, sample)
		assert.Len(t, parseExposition(t, expose(sample)), 3)
		sample.SampledAt = nil
		assertMessage(t, "sequence:1 system{}", sample)
	})
}

func TestTheCgroupIsTheDaemonsOwnUnlessOneIsNamed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		proc, own, named := t.TempDir(), t.TempDir(), t.TempDir()
		write(t, proc, "self/cgroup", "0::/daemon\n")
		write(t, proc, "self/mountinfo", "1 0 0:1 / "+own+" rw - cgroup2 cgroup2 rw\n")
		write(t, own, "daemon/cpu.stat", "usage_usec 1\n")
		write(t, named, "cpu.stat", "usage_usec 2\n")
		for dir, want := range map[string]uint64{"": 1, named: 2, named + "/gone": 0} {
			s := New(Options{CgroupDirectory: dir}, threeSessions)
			s.kernel.proc = proc
			assert.Equal(t, want, s.Sample(t.Context()).GetCgroupV2().GetCpuUsageUsec(), dir)
		}
	})
}

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o644))
}

func TestSamplesAreTakenOnDemandAndOnceAnInterval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var taken atomic.Int32
		s := New(Options{}, func() *eipv1.DaemonMetrics { taken.Add(1); return threeSessions() })
		s.kernel.proc = t.TempDir()
		write(t, s.kernel.proc, "stat", "cpu 0 0 0 0")
		require.Equal(t, 10*time.Second, s.Interval())
		time.Sleep(time.Hour)
		require.Zero(t, taken.Load())

		var callers sync.WaitGroup
		for range 8 {
			callers.Go(func() { s.Sample(t.Context()).Sequence = 99 })
		}
		callers.Wait()
		write(t, s.kernel.proc, "stat", "cpu 100 0 0 300")
		time.Sleep(s.Interval() - time.Millisecond)
		cached := s.Sample(t.Context())
		assert.Equal(t, []uint64{1, 9999}, []uint64{cached.GetSequence(), cached.GetSampleAgeMs()})
		assert.Nil(t, cached.GetSystem().CpuBusyPercent)

		time.Sleep(time.Millisecond)
		fresh := s.Sample(t.Context())
		assert.Equal(t, []uint64{2, 0}, []uint64{fresh.GetSequence(), fresh.GetSampleAgeMs()})
		assert.Equal(t, new(25.0), fresh.GetSystem().CpuBusyPercent)
		assert.EqualValues(t, 2, taken.Load())
	})
}

func TestAHungMountCostsOneWaitAndOneGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(Options{Filesystems: map[string]string{"hung": "/hung", "well": "/well"}}, threeSessions)
		recovered := make(chan struct{})
		var tries atomic.Int32
		s.filesystems.measure = func(path string) *eipv1.FilesystemMetrics {
			if path == "/hung" {
				tries.Add(1)
				<-recovered
			}
			return &eipv1.FilesystemMetrics{}
		}
		for _, waited := range []uint64{500, 0, 0} {
			sample := s.Sample(t.Context())
			assertMessage(t, "", sample.GetFilesystems()["hung"])
			assertMessage(t, "metrics{}", sample.GetFilesystems()["well"])
			assert.Equal(t, waited, sample.GetCollectionDurationMs())
			time.Sleep(s.Interval())
		}
		assert.EqualValues(t, 1, tries.Load())

		close(recovered)
		synctest.Wait()
		assertMessage(t, "metrics{}", s.Sample(t.Context()).GetFilesystems()["hung"])
	})
}

func TestEverNewHungMountsHoldABoundedNumberOfGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries atomic.Int32
		p := prober[bool]{measure: func(string) bool { tries.Add(1); <-t.Context().Done(); return true }}
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for i := range 2 * maxStuck {
			assert.Empty(t, p.start(strconv.Itoa(i))(ended))
		}
		synctest.Wait()
		assert.EqualValues(t, maxStuck, tries.Load())
	})
}

func TestACallerNeedNotWaitForAnothersSample(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := New(Options{}, func() *eipv1.DaemonMetrics { time.Sleep(time.Second); return threeSessions() })
		go s.Sample(t.Context())
		synctest.Wait()
		hasty, cancel := context.WithTimeout(t.Context(), time.Millisecond)
		defer cancel()
		assert.Nil(t, s.Sample(hasty))
		assert.EqualValues(t, 1, s.Sample(t.Context()).GetSequence())
	})
}
