package apiserver

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/connect"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/trail"
	"a13n-sandbox/cmd/internal/hostfile"
)

const (
	// maxAuditBytes is the size at which the log is renamed to end in ".1", in place of the one before.
	maxAuditBytes = 64 << 20
	maxAuditText  = 1024
	// maxKeylessLines are written in a minute, so that a client with no key cannot push the others out of the log.
	maxKeylessLines = 120

	nobody = "api:nobody"
)

func principalOf(credential, owner string) string {
	if owner == "" {
		return nobody
	}
	return "api:" + credential + "=" + owner
}

func (s *server) begin(action string) *trail.Record {
	return &trail.Record{Time: time.Now().UTC(), Principal: nobody, Action: action, Result: "allowed", Profile: s.fleet.Spec.Driver}
}

// finish records no error's message, which may quote the request.
func (s *server) finish(line *trail.Record, err error) {
	line.Outcome = "succeeded"
	if failure, ok := errors.AsType[*connect.Error](err); ok {
		line.Outcome = "failed: " + string(failure.Code)
	} else if err != nil {
		switch status := problemOf(err).Code; {
		case status == http.StatusUnauthorized || status == http.StatusForbidden:
			line.Result, line.Outcome = "denied", "refused: "+strconv.Itoa(status)
		case status < http.StatusInternalServerError || status == http.StatusNotImplemented:
			line.Outcome = "refused: " + strconv.Itoa(status)
		default:
			line.Outcome = "failed: " + strconv.Itoa(status)
			if status == http.StatusInternalServerError {
				exit.Complain(fmt.Errorf("%s: %w", line.Action, err))
			}
		}
	}
	word, _, _ := strings.Cut(line.Outcome, ":")
	s.counts.add(line.Action, word, time.Since(line.Time))
	s.audit.write(line)
}

// An auditLog is safe for concurrent use.
type auditLog struct {
	// path is empty for stderr.
	path string

	mu       sync.Mutex
	out      io.WriteCloser
	size     int64
	isBroken bool
	// keyless counts the lines of nobody in minute.
	minute  time.Time
	keyless int
}

func openAudit(path string) (*auditLog, error) {
	if path == "-" {
		return &auditLog{out: os.Stderr}, nil
	}
	l := &auditLog{path: path}
	return l, l.open()
}

func (l *auditLog) open() error {
	file, err := hostfile.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("the audit log: %w", err)
	}
	l.out = file
	l.size, _ = file.Seek(0, io.SeekEnd) // a pipe has no size
	return nil
}

func (l *auditLog) write(line *trail.Record) {
	for _, text := range []*string{&line.Session, &line.Target} {
		*text = exit.Printable((*text)[:min(len(*text), maxAuditText)])
	}
	text, _ := json.Marshal(line, jsontext.AllowInvalidUTF8(true)) // text and a time cannot fail
	l.mu.Lock()
	defer l.mu.Unlock()
	if line.Principal == nobody {
		if minute := time.Now().Truncate(time.Minute); !minute.Equal(l.minute) {
			l.minute, l.keyless = minute, 0
		}
		if l.keyless++; l.keyless > maxKeylessLines {
			return
		}
	}
	var turning error
	if full := l.out; l.path != "" && l.size > maxAuditBytes {
		if turning = cmp.Or(hostfile.Rename(l.path, l.path+".1"), l.open()); l.out != full {
			_ = full.Close() // each write has told
		}
	}
	n, err := l.out.Write(append(text, '\n'))
	l.size += int64(n)
	if err = cmp.Or(err, turning); err != nil && !l.isBroken {
		exit.Complain(fmt.Errorf("the audit log cannot be written: %w", err))
	}
	l.isBroken = err != nil
}
