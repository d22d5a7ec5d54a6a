// Package trail reads a daemon's audit log, and prints it safely.
package trail

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"time"

	"a13n-sandbox/proto/usertext"
)

// maxLineBytes is far above any record's length. A longer line is skipped without being held.
const maxLineBytes = 64 << 10

// A Record is one line of a daemon's log, or of the API server's, whose Session is a sandbox's ID.
type Record struct {
	Time      time.Time `json:"time"`
	Principal string    `json:"principal"`
	Session   string    `json:"session"`
	Action    string    `json:"action"`
	Target    string    `json:"target"`
	Result    string    `json:"policy_result"`
	Profile   string    `json:"profile"`
	Outcome   string    `json:"outcome"`
	User      string    `json:"user,omitempty"`
	Task      string    `json:"task,omitempty"`
	Approver  string    `json:"approver,omitempty"`
}

// Skipped counts the lines that were no records.
type Skipped struct {
	// Foreign lines are whole. First is the number of the first, from 1.
	Foreign, First int
	// Torn is the number of a last line that breaks off, or zero.
	Torn int
}

// Read calls each for every record, with its line, which is valid only until each returns.
func Read(log io.Reader, each func(r Record, line []byte) error) (skipped Skipped, err error) {
	lines := bufio.NewReaderSize(usertext.NewReader(log), maxLineBytes)
	for number := 1; ; number++ {
		line, err := lines.ReadSlice('\n')
		for errors.Is(err, bufio.ErrBufferFull) {
			line = []byte("too long")
			_, err = lines.ReadSlice('\n')
		}
		atEnd := errors.Is(err, io.EOF)
		if err != nil && !atEnd {
			return skipped, err
		}
		// Truncation under a writer leaves NULs.
		line = bytes.Trim(line, "\x00 \t\r\n")
		switch r, ok := parse(line); {
		case ok:
			if err := each(r, line); err != nil {
				return skipped, err
			}
		case len(line) == 0:
		case atEnd:
			skipped.Torn = number
		default:
			if skipped.Foreign++; skipped.Foreign == 1 {
				skipped.First = number
			}
		}
		if atEnd {
			return skipped, nil
		}
	}
}

func parse(line []byte) (r Record, ok bool) {
	err := json.Unmarshal(line, &r)
	return r, err == nil && !r.Time.IsZero() && r.Action != "" && r.Result != "" && r.Outcome != ""
}
