package audit

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"go.uber.org/zap"

	"a13n-sandbox/session"
)

// Stderr is the path that stands for the daemon's stderr.
const Stderr = "-"

// maxBacklog bounds the lines without a reservation that wait for the log to recover.
const maxBacklog = 1024

// A Log takes Records. What it cannot write it keeps, and it tries again each time that it is used.
type Log struct {
	path string
	// account is the execution account, or nil if that is the daemon's own.
	account *separateAccount
	log     *zap.Logger
	// halves is nil unless the Log is bounded. It then has no path, and reserves nothing.
	halves *halves

	mu       sync.Mutex
	sink     *sink // nil while the path cannot be opened
	closed   bool
	reserved int // lines
	backlog  [][]byte
	written  int // bytes of the backlog's first line
	lost     int // lines that the backlog had no room for
	failing  bool
}

// Open appends to the file at path, unless the execution account of sessions
// is a separate one that could tamper with it. The caller closes the Log.
func Open(path string, sessions *session.Options, log *zap.Logger) (*Log, error) {
	l := &Log{path: path, account: separateAccountOf(sessions), log: log}
	var err error
	if l.sink, err = openSink(path, l.account); err != nil {
		return nil, fmt.Errorf("cannot keep the audit log: %w", err)
	}
	return l, nil
}

// Reserve makes sure of room for one Record, which the caller must then Commit.
func (l *Log) Reserve() error {
	if l.halves != nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.flush()
	if err == nil {
		err = l.sink.reserve(int64(l.reserved+1)*maxLineBytes, !l.failing)
	}
	if err == nil {
		l.reserved++
	}
	l.report(err)
	return err
}

// Commit writes the Record that Reserve made room for. If that fails after all, it is never dropped.
func (l *Log) Commit(r Record) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case l.halves == nil:
		l.reserved--
		fallthrough
	case len(l.backlog) < maxBacklog:
		l.backlog = append(l.backlog, r.line(time.Now()))
	default:
		l.lost++
	}
	if err := l.flush(); err != nil {
		l.report(err)
	}
}

// Write is for the Record of something that happens whether or not it can be recorded.
func (l *Log) Write(r Record) {
	if l.Reserve() == nil {
		l.Commit(r)
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.backlog) < maxBacklog {
		l.backlog = append(l.backlog, r.line(time.Now()))
	} else {
		l.lost++
	}
}

// Reopen moves on to whatever file has the path now.
func (l *Log) Reopen() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.path != Stderr && l.halves == nil {
		l.dropSink()
	}
	l.report(l.flush())
}

// Close fails if any Record is left unwritten.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.flush()
	if unwritten := len(l.backlog) + l.lost; unwritten > 0 {
		err = fmt.Errorf("the audit log lacks its last %d records: %w", unwritten, err)
	} else {
		err = nil
	}
	l.closed = true
	l.dropSink()
	return err
}

func (l *Log) dropSink() {
	if l.sink != nil {
		l.sink.close()
	}
	l.sink, l.written = nil, 0
}

// flush leaves a sink open and nothing waiting, or says why not. It needs the lock.
func (l *Log) flush() (err error) {
	if l.closed {
		return os.ErrClosed
	}
	if l.halves != nil {
		if l.written == 0 { // a line stays in one file
			l.sink = l.halves.withRoom()
		}
	} else if l.sink != nil && l.path != Stderr && l.sink.isDeleted() {
		l.dropSink()
	}
	if l.sink == nil {
		if l.sink, err = openSink(l.path, l.account); err != nil {
			return err
		}
	}
	for len(l.backlog) > 0 || l.lost > 0 {
		if len(l.backlog) == 0 {
			gap := Record{Action: "audit.gap", Result: Undecided, Outcome: failed(fmt.Sprint(l.lost, " records lost"))}
			l.backlog, l.lost = append(l.backlog, gap.line(time.Now())), 0
		}
		n, err := l.sink.write(l.backlog[0][l.written:], !l.failing)
		if err != nil {
			l.written += n
			return err
		}
		l.backlog[0] = nil
		l.backlog, l.written = l.backlog[1:], 0
	}
	return nil
}

// report tells the operator when the log fails and when it recovers. It needs the lock.
func (l *Log) report(err error) {
	switch wasFailing := l.failing; {
	case l.halves != nil: // nothing is refused
	case l.path == Stderr, errors.Is(err, os.ErrClosed): // the message would go to the stderr that has just failed, or the Log is closed
	case err != nil && !wasFailing:
		l.log.Error("the audit log cannot be written, so operations are refused", zap.Error(err))
	case err == nil && wasFailing:
		l.log.Info("the audit log can be written again")
	}
	l.failing = err != nil
}
