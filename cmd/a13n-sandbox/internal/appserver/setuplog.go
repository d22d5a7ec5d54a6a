package appserver

import (
	"fmt"
	"sync"

	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
)

// maxLogLines are kept of a set-up's output: the latest.
const maxLogLines = 10_000

// A setupLog is the output of a set-up, as lines that are only text. It is safe for concurrent use.
type setupLog struct {
	mu      sync.Mutex
	lines   []string
	dropped int
	// unfinished is the line that is being written, and isReturned says that its next byte starts it again.
	unfinished []byte
	isReturned bool
	transfer   *transfer
}

// A transfer is a download or a copy that is under way. Size is zero if it is unknown.
type transfer struct {
	What  string `json:"what"`
	Bytes int64  `json:"bytes"`
	Size  int64  `json:"size"`
}

func (l *setupLog) observer() sandbox.Observer {
	return sandbox.Observer{
		Build:    l,
		Warn:     func(text string) { l.say("%s", text) },
		Download: func(image string, size int64) sandbox.Meter { return l.meter("Downloading "+image, size) },
	}
}

func (l *setupLog) say(format string, args ...any) { fmt.Fprintf(l, format+"\n", args...) }

func (l *setupLog) Write(output []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range output {
		switch {
		case b == '\n':
			l.endLine()
		case b == '\r':
		case l.isReturned:
			l.unfinished = append(l.unfinished[:0], b)
		case isRowFull(len(l.unfinished), b):
			l.endLine()
			fallthrough
		default:
			l.unfinished = append(l.unfinished, b)
		}
		l.isReturned = b == '\r'
	}
	return len(output), nil
}

func (l *setupLog) endLine() {
	if l.lines, l.unfinished = append(l.lines, quote.Visible(string(l.unfinished))), l.unfinished[:0]; len(l.lines) > maxLogLines {
		l.lines, l.dropped = l.lines[1:], l.dropped+1
	}
}

type logPart struct {
	Lines []string `json:"lines"`
	// Next is the number of the line after them.
	Next       int       `json:"next"`
	Unfinished string    `json:"unfinished,omitempty"`
	Transfer   *transfer `json:"transfer,omitzero"`
}

func (l *setupLog) since(from int) logPart {
	l.mu.Lock()
	defer l.mu.Unlock()
	part := logPart{Lines: l.lines[min(max(from, l.dropped)-l.dropped, len(l.lines)):], Next: l.dropped + len(l.lines), Unfinished: quote.Visible(string(l.unfinished))}
	if l.transfer != nil {
		part.Transfer = new(*l.transfer)
	}
	return part
}

type meter struct {
	log *setupLog
	transfer
}

// meter shows nothing before its first bytes.
func (l *setupLog) meter(what string, size int64) sandbox.Meter {
	return &meter{l, transfer{What: what, Size: size}}
}

func (m *meter) Add(bytes int) {
	m.log.mu.Lock()
	defer m.log.mu.Unlock()
	m.Bytes, m.log.transfer = m.Bytes+int64(bytes), &m.transfer
}

func (m *meter) Finish(err error) {
	if err == nil {
		m.log.say("%s: done", m.What)
	}
	m.log.mu.Lock()
	defer m.log.mu.Unlock()
	m.log.transfer = nil
}
