package client

import (
	"encoding/json"
	"io"
	"strings"
	"sync"
	"unicode"
)

const (
	stderrTailBytes   = 16 << 10
	maxComplaintLines = 8
)

// A stderrTail keeps the end of a daemon's stderr, to say why it failed.
type stderrTail struct {
	copyTo io.Writer

	mu   sync.Mutex
	tail []byte
}

// Write never fails: a log that cannot be copied must not stop the daemon.
func (s *stderrTail) Write(p []byte) (int, error) {
	if s.copyTo != nil {
		_, _ = s.copyTo.Write(p)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tail = append(s.tail, p...)
	if excess := len(s.tail) - stderrTailBytes; excess > 0 {
		s.tail = s.tail[excess:]
	}
	return len(p), nil
}

// complaint returns ": " and the last lines that are not routine logging, or "".
func (s *stderrTail) complaint() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	var lines []string
	for line := range strings.Lines(string(s.tail)) {
		var entry struct {
			Level string `json:"level"`
		}
		isRoutine := json.Unmarshal([]byte(line), &entry) == nil && (entry.Level == "debug" || entry.Level == "info")
		if line = strings.TrimSpace(strings.Map(printable, line)); line != "" && !isRoutine {
			lines = append(lines, line)
		}
	}
	if len(lines) == 0 {
		return ""
	}
	return ": " + strings.Join(lines[max(len(lines)-maxComplaintLines, 0):], "\n")
}

// printable keeps escape sequences out of an error, which may be shown on a terminal.
func printable(r rune) rune {
	if unicode.IsControl(r) {
		return ' '
	}
	return r
}
