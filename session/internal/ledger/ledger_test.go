package ledger

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

func entry(id string) Entry {
	return Entry{ID: id, Method: wire.MethodOf((*eipv1.ShellExecParams)(nil)), Cancel: func() {}}
}

func run(t *testing.T, l *Ledger, id, message string, leftCommand bool) {
	t.Helper()
	r, _, err := l.Begin(entry(id))
	require.NoError(t, err)
	require.NotNil(t, r, "%s was replayed", id)
	r.Finish(wire.Errorf(eipv1.ErrorType_DENIED, "%s", message), &eipv1.Receipt{OperationId: id}, leftCommand)
}

func replayed(t *testing.T, l *Ledger, id string) *eipv1.Error {
	t.Helper()
	_, replay, err := l.Begin(entry(id))
	require.NoError(t, err)
	require.NotNil(t, replay, "%s would run twice", id)
	return wire.AsError(replay.Err)
}

func TestAnAnswerGivenUpForRoomStillPreventsASecondRun(t *testing.T) {
	l := NewStore(Limits{SessionRecords: 9, DeviceRecords: 9, TTL: time.Hour, BulkyBytes: 2 * bulkyAnswerBytes}, nil).NewLedger()
	long := strings.Repeat("x", bulkyAnswerBytes)
	run(t, l, "old", long, false)
	run(t, l, "new", long, false)
	require.Equal(t, long, replayed(t, l, "new").GetMessage())
	lost := replayed(t, l, "old").GetData()
	require.Equal(t, eipv1.ErrorType_UNKNOWN_OUTCOME, lost.GetErrorType())
	require.Equal(t, "old", lost.GetReceipt().GetOperationId())
	l.Close()
	require.Zero(t, l.store.bulkyBytes)
}

func TestOnlyIdleRecordsExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewStore(Limits{SessionRecords: 9, DeviceRecords: 9, TTL: time.Hour}, nil).NewLedger()
		run(t, l, "idle", "", false)
		run(t, l, "used", "", false)
		run(t, l, "held", "", true)
		time.Sleep(time.Hour / 2)
		require.Error(t, replayed(t, l, "used"))
		time.Sleep(time.Hour / 2)
		require.Error(t, replayed(t, l, "used"))
		require.Error(t, replayed(t, l, "held"))
		require.Equal(t, eipv1.ErrorType_UNKNOWN_OUTCOME, wire.TypeOf(replayed(t, l, "idle")))
	})
}

// A row is a record of the model, which is one list from the least recently used.
type row struct {
	ledger        *Ledger
	id, digest    string
	running, held bool
	record        *Record
}

type model struct{ rows, evicted []*row }

func (m *model) find(l *Ledger, id string) *row {
	if i := slices.IndexFunc(m.rows, func(r *row) bool { return r.ledger == l && r.id == id }); i >= 0 {
		return m.rows[i]
	}
	return nil
}

func (m *model) delete(gone func(*row) bool) { m.rows = slices.DeleteFunc(m.rows, gone) }

func (m *model) touch(r *row) {
	m.delete(func(other *row) bool { return other == r })
	m.rows = append(m.rows, r)
}

// makeRoom evicts until fewer than limit rows count, or reports false.
func (m *model) makeRoom(limit int, counts func(*row) bool) bool {
	for {
		counted := slices.DeleteFunc(slices.Clone(m.rows), func(r *row) bool { return !counts(r) })
		oldest := slices.IndexFunc(counted, func(r *row) bool { return !r.running && !r.held })
		if len(counted) < limit || oldest < 0 {
			return len(counted) < limit
		}
		m.evicted = append(m.evicted, counted[oldest])
		m.delete(func(r *row) bool { return r == counted[oldest] })
	}
}

func TestLedgersAgreeWithANaiveModel(t *testing.T) {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		require.NoError(t, seed.Set("1"))
	}
	const perSession, perDevice = 3, 5
	rapid.Check(t, func(t *rapid.T) {
		store := NewStore(Limits{SessionRecords: perSession, DeviceRecords: perDevice, TTL: time.Hour}, nil)
		ledgers := []*Ledger{store.NewLedger(), store.NewLedger()}
		var m model
		draw := func(t *rapid.T) (*Ledger, string, *row) {
			l, id := ledgers[rapid.IntRange(0, 1).Draw(t, "ledger")], rapid.StringMatching("[a-l]").Draw(t, "id")
			return l, id, m.find(l, id)
		}
		for range 200 {
			l, id, r := draw(t)
			switch step := rapid.SampledFrom([]string{"begin", "finish", "release", "begin", "finish", "drop"}).Draw(t, "step"); {
			case step == "begin":
				e := entry(id)
				e.Digest = rapid.SampledFrom([]string{"x", "y"}).Draw(t, "digest")
				record, replay, err := l.Begin(e)
				switch gone := (&model{rows: m.evicted}).find(l, id); {
				case gone != nil && gone.digest == e.Digest:
					require.Equal(t, eipv1.ErrorType_UNKNOWN_OUTCOME, wire.TypeOf(replay.Err))
				case gone != nil:
					require.Equal(t, eipv1.ErrorType_CONFLICT, wire.TypeOf(err))
				case r == nil:
					inSession := m.makeRoom(perSession, func(r *row) bool { return r.ledger == l })
					if inDevice := m.makeRoom(perDevice, func(*row) bool { return true }); inSession && inDevice {
						require.NotNil(t, record)
						m.touch(&row{l, id, e.Digest, true, true, record})
					} else {
						require.Equal(t, eipv1.ErrorType_BUSY, wire.TypeOf(err))
					}
				case r.digest != e.Digest:
					require.Equal(t, eipv1.ErrorType_CONFLICT, wire.TypeOf(err))
				case r.running:
					require.Equal(t, eipv1.ErrorType_OPERATION_IN_PROGRESS, wire.TypeOf(err))
				default:
					result, _ := replay.Result.(*eipv1.ShellExecResult)
					require.Equal(t, id, result.GetReceipt().GetOperationId())
					m.touch(r)
				}
			case step == "release":
				if l.Release(id); r != nil && r.held {
					r.held = false
					m.touch(r)
				}
			case r == nil || !r.running:
			case step == "drop":
				r.record.Drop()
				m.delete(func(other *row) bool { return other == r })
			default:
				receipt, leftCommand := &eipv1.Receipt{OperationId: id}, rapid.Bool().Draw(t, "leftCommand")
				r.record.Finish(&eipv1.ShellExecResult{Receipt: receipt}, receipt, leftCommand)
				r.running, r.held = false, r.held && leftCommand
				m.touch(r)
			}
			require.EqualValues(t, len(m.rows), store.count)
		}
		for _, l := range ledgers {
			l.Close()
		}
		require.Zero(t, store.count)
		require.Nil(t, store.evictable.oldest())
	})
}
