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
)

const (
	// maxAuditBytes is the size at which the log is renamed to end in ".1", in place of the one before.
	maxAuditBytes = 64 << 20
	maxAuditText  = 1024
)

// An auditLine has the fields of a daemon's, so that `a13n-sandbox audit` reads it. Its Session is a sandbox's ID.
type auditLine struct {
	Time      time.Time `json:"time"`
	Principal string    `json:"principal"`
	Session   string    `json:"session"`
	Action    string    `json:"action"`
	Target    string    `json:"target"`
	Result    string    `json:"policy_result"`
	Profile   string    `json:"profile"`
	Outcome   string    `json:"outcome"`
}

func principalOf(credential, owner string) string {
	if owner == "" {
		return "api:nobody"
	}
	return "api:" + credential + "=" + owner
}

func (s *server) begin(action string) *auditLine {
	return &auditLine{Time: time.Now().UTC(), Principal: principalOf("", ""), Action: action, Result: "allowed", Profile: s.fleet.Spec.Driver}
}

// finish records no error's message, which may quote the request.
func (s *server) finish(line *auditLine, err error) {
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
}

func openAudit(path string) (*auditLog, error) {
	if path == "-" {
		return &auditLog{out: os.Stderr}, nil
	}
	l := &auditLog{path: path}
	return l, l.open()
}

func (l *auditLog) open() error {
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return fmt.Errorf("the audit log: %w", err)
	}
	l.out = file
	l.size, _ = file.Seek(0, io.SeekEnd) // a pipe has no size
	return nil
}

func (l *auditLog) write(line *auditLine) {
	for _, text := range []*string{&line.Session, &line.Target} {
		*text = exit.Printable((*text)[:min(len(*text), maxAuditText)])
	}
	text, _ := json.Marshal(line, jsontext.AllowInvalidUTF8(true)) // text and a time cannot fail
	l.mu.Lock()
	defer l.mu.Unlock()
	var turning error
	if full := l.out; l.path != "" && l.size > maxAuditBytes {
		if turning = cmp.Or(os.Rename(l.path, l.path+".1"), l.open()); l.out != full {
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
