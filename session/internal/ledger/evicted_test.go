package ledger

import (
	"math"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

func filesIn(t testing.TB) func() (*os.File, error) {
	directory := t.TempDir()
	return func() (*os.File, error) { return os.CreateTemp(directory, "") }
}

func runMany(t *testing.T, l *Ledger, from, to int) {
	t.Helper()
	for i := from; i < to; i++ {
		run(t, l, strconv.Itoa(i), "", false)
	}
}

func requireNoneRunsAgain(t *testing.T, l *Ledger, count int) {
	t.Helper()
	for i := range count {
		require.Equal(t, eipv1.ErrorType_UNKNOWN_OUTCOME, wire.TypeOf(replayed(t, l, strconv.Itoa(i))))
	}
}

func TestEvictedOperationsLeaveMemoryAndNeverRunAgain(t *testing.T) {
	const count = 5 * batchKeys
	store := NewStore(Limits{SessionRecords: 1, DeviceRecords: 1, TTL: time.Hour, UnwrittenKeys: count}, filesIn(t))
	l, other := store.NewLedger(), store.NewLedger()
	runMany(t, l, 0, count)
	run(t, other, "0", "", false)
	requireNoneRunsAgain(t, l, count)
	l.evicted.writer.Wait()
	require.Less(t, store.unwritten, batchKeys)

	changed := entry("0")
	changed.Digest = "another"
	_, _, err := l.Begin(changed)
	require.Equal(t, eipv1.ErrorType_CONFLICT, wire.TypeOf(err))
	l.Close()
	require.Zero(t, store.unwritten)
}

func TestAFullDiskKeepsKeysInMemoryUpToTheirLimit(t *testing.T) {
	const most = 3 * batchKeys
	var hasRoom atomic.Bool
	newFile := filesIn(t)
	store := NewStore(Limits{SessionRecords: 1, DeviceRecords: 9, TTL: time.Hour, UnwrittenKeys: most}, func() (*os.File, error) {
		if !hasRoom.Load() {
			return nil, syscall.ENOSPC
		}
		return newFile()
	})
	l := store.NewLedger()
	defer l.Close()
	runMany(t, l, 0, most+1)
	l.evicted.writer.Wait()
	requireNoneRunsAgain(t, l, most)
	_, _, err := l.Begin(entry("fresh"))
	require.ErrorContains(t, err, "no space left")
	run(t, store.NewLedger(), "fresh", "", false)

	l.evicted.writer.Wait()
	hasRoom.Store(true)
	_, _, _ = l.Begin(entry("fresh")) // which tries the disk again
	l.evicted.writer.Wait()
	run(t, l, "fresh", "", false)
	requireNoneRunsAgain(t, l, most)
}

func TestKeysThatShareABucketSpillIntoLaterLevels(t *testing.T) {
	file, err := filesIn(t)()
	require.NoError(t, err)
	defer file.Close()
	const count = 3*bucketBytes/slotBytes + 1
	for i := range byte(count) {
		require.NoError(t, table{file}.add(key{1, i}, fingerprint{i}))
	}
	for i := range byte(count + 1) {
		stored, found, _, err := table{file}.find(key{1, i})
		require.NoError(t, err)
		require.Equal(t, int(i) < count, found)
		require.True(t, !found || stored == fingerprint{i})
	}
}

func BenchmarkAnOperationInAFullLedger(b *testing.B) {
	l := NewStore(Limits{SessionRecords: 16384, DeviceRecords: 65536, TTL: time.Hour, UnwrittenKeys: math.MaxInt}, filesIn(b)).NewLedger()
	defer l.Close()
	answer := new(eipv1.ShellExecResult)
	for i := 0; b.Loop(); i++ {
		r, _, err := l.Begin(entry(strconv.Itoa(i)))
		if err != nil {
			b.Fatal(err)
		}
		r.Finish(answer, nil, false)
	}
}
