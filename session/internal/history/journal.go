package history

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/historydir"
)

const (
	// journalMagic and the number of the format, as one byte, start a journal.
	journalMagic  = "a13n-history"
	journalFormat = 1
	// frameBytes come before each record: its length, and then its CRC-32.
	frameBytes = 8

	nextJournalName = "journal.next"
)

// A journal is a file of records. It is only appended to, or replaced whole, so any prefix of it is a history.
type journal struct {
	store *os.Root
	// file is nil until the history has begun.
	file *os.File
	end  int64
}

// open reads the journal, and cuts off what a kill has left unfinished. It returns how many bytes that was.
func (j *journal) open() (_ *state, dropped int, err error) {
	file, err := openRegular(j.store, historydir.Journal, os.O_RDWR)
	if err != nil {
		return nil, 0, err
	}
	defer func() {
		if err != nil {
			_ = file.Close()
		}
	}()
	text, err := io.ReadAll(file)
	if err != nil {
		return nil, 0, err
	}
	s, valid, err := replay(text)
	if err == nil && valid < len(text) {
		err = file.Truncate(int64(valid))
	}
	if err != nil {
		return nil, 0, err
	}
	j.file, j.end = file, int64(valid)
	return s, len(text) - valid, nil
}

// replay returns the state after the longest prefix of text that is valid, and the length of that.
func replay(text []byte) (_ *state, valid int, _ error) {
	rest, isJournal := bytes.CutPrefix(text, []byte(journalMagic))
	if !isJournal || len(rest) == 0 {
		return nil, 0, errDamagedJournal
	} else if rest[0] != journalFormat {
		return nil, 0, fmt.Errorf("the journal has the format %d, which takes a later a13n-envd", rest[0])
	}
	s := new(state)
	for rest = rest[1:]; ; {
		r, size := decodeRecord(rest)
		if r == nil || r.applyTo(s) != nil {
			break
		}
		rest = rest[size:]
	}
	if s.current == nil || s.budget == 0 {
		return nil, 0, errDamagedJournal
	}
	return s, len(text) - len(rest), nil
}

var errDamagedJournal = errors.New("the start of the journal is damaged")

// decodeRecord returns nil unless text starts with a whole record.
func decodeRecord(text []byte) (_ record, size int) {
	if len(text) <= frameBytes {
		return nil, 0
	}
	length, check := binary.LittleEndian.Uint32(text), binary.LittleEndian.Uint32(text[4:])
	if length == 0 || uint64(length) > uint64(len(text)-frameBytes) {
		return nil, 0
	}
	size = frameBytes + int(length)
	body := text[frameBytes:size]
	r := newRecord(body[0])
	if r == nil || crc32.ChecksumIEEE(body) != check {
		return nil, 0
	}
	c := &codec{bytes: body[1:], isReading: true}
	if r.code(c); c.failed || len(c.bytes) > 0 {
		return nil, 0
	}
	return r, size
}

func appendRecords(text []byte, records ...record) []byte {
	for _, r := range records {
		start := len(text)
		c := &codec{bytes: append(append(text, make([]byte, frameBytes)...), kindOf(r))}
		r.code(c)
		text = c.bytes
		body := text[start+frameBytes:]
		binary.LittleEndian.PutUint32(text[start:], uint32(len(body)))
		binary.LittleEndian.PutUint32(text[start+4:], crc32.ChecksumIEEE(body))
	}
	return text
}

// append adds all of records or, if it fails, none. They outlast a kill, and reach the disk when the kernel writes them.
func (j *journal) append(records ...record) error {
	if j.file == nil {
		return j.replace(records, startWriteback)
	}
	text := appendRecords(nil, records...)
	if _, err := j.file.WriteAt(text, j.end); err != nil {
		return errors.Join(err, j.file.Truncate(j.end))
	}
	j.end += int64(len(text))
	return nil
}

// startWriteback starts writing file to disk, and does not wait.
// On the usual file systems that is enough to keep a power cut from leaving the file's name without its bytes.
func startWriteback(file *os.File) error {
	_ = unix.SyncFileRange(int(file.Fd()), 0, 0, unix.SYNC_FILE_RANGE_WRITE) // the kernel writes it later in any case
	return nil
}

// replace makes records the whole journal, in one step. It calls flush on the new file before that.
func (j *journal) replace(records []record, flush func(*os.File) error) error {
	_ = j.store.Remove(nextJournalName) // a kill may have left one
	file, err := j.store.OpenFile(nextJournalName, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	text := appendRecords(append([]byte(journalMagic), journalFormat), records...)
	_, err = file.Write(text)
	if err = cmp.Or(err, flush(file)); err == nil {
		err = j.store.Rename(nextJournalName, historydir.Journal)
	}
	if err != nil {
		return errors.Join(err, file.Close(), j.store.Remove(nextJournalName))
	}
	j.close()
	j.file, j.end = file, int64(len(text))
	return nil
}

func (j *journal) close() {
	if j.file != nil {
		_ = j.file.Close()
	}
}
