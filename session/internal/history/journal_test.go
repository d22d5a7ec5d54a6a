package history

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func journalOf(records ...record) []byte {
	return appendRecords(append([]byte(journalMagic), journalFormat), records...)
}

// sampleRecords has one of each kind. The first two make a history.
func sampleRecords() []record {
	file := &entry{mode: unix.S_IFREG | 0o644, size: 1, sum: digest{1}, modified: unix.Timespec{Sec: -1}, attributes: encodeAttributes([]attribute{{"user.a", "b"}})}
	link := &entry{mode: unix.S_IFLNK | 0o777, target: "\xff"}
	return []record{
		&settings{leftOut: []string{"/state"}, turnHosts: []string{"model.test"}, budget: 1},
		&step{changes: []change{{"/w/file", nil, file}}},
		&inventory{[]storedContent{{digest{1}, 2, 3, 1}}},
		&step{number: 1, first: 1, hosts: []host{{"a.test", true}}, changes: []change{{"/w/file", file, link}}},
		&caption{label: "ran"},
		&step{number: 2, first: 2, parent: 1, changes: []change{{"/w/file", link, nil}}},
		&intent{redo: []uint64{2}, draft: draftPrefix + "x"},
		&position{next: 3, redo: []uint64{2}, pins: []pin{{"tag", 1}}, excused: []change{{"/w/link", nil, link}}},
	}
}

func TestEveryPrefixOfAJournalIsTheHistoryOfItsWholeRecords(t *testing.T) {
	text := journalOf(sampleRecords()...)
	for count := 2; count < len(sampleRecords()); count++ {
		want := new(state)
		for _, r := range sampleRecords()[:count] {
			require.NoError(t, r.applyTo(want))
		}
		whole := len(journalOf(sampleRecords()[:count]...))
		for cut := whole; cut < len(journalOf(sampleRecords()[:count+1]...)); cut++ {
			got, valid, err := replay(text[:cut])
			require.NoError(t, err)
			require.Equal(t, whole, valid)
			require.Equal(t, want, got)
		}
	}
	_, _, err := replay(append([]byte(journalMagic), journalFormat+1))
	require.ErrorContains(t, err, "a later a13n-envd")
}

// FuzzAnyJournalThatIsReadCanBeUsed gives the checksum to one record, since a fuzzer would never find it.
func FuzzAnyJournalThatIsReadCanBeUsed(f *testing.F) {
	for i, r := range sampleRecords() {
		f.Add(uint8(i), appendRecords(nil, r)[frameBytes:], []byte{})
	}
	f.Fuzz(func(t *testing.T, at uint8, body, tail []byte) {
		records := sampleRecords()
		i := int(at) % len(records)
		frame := binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, uint32(len(body))), crc32.ChecksumIEEE(body))
		text := slices.Concat(journalOf(records[:i]...), frame, body, appendRecords(nil, records[i+1:]...), tail)
		s, valid, err := replay(text)
		if err != nil {
			return
		}
		require.LessOrEqual(t, valid, len(text))
		for _, one := range s.steps {
			require.Zero(t, s.ancestry(one)[0].number)
			s.describe(one, "/w")
			for _, c := range s.addRoute(changeSet{}, s.current, one) {
				require.True(t, isCleanPath(c.path))
			}
		}
		thin, _ := s.thinned(0)
		require.Equal(t, s.current.number, thin.current.number)
	})
}
