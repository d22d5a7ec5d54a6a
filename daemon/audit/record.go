// Package audit keeps the trail of what Hosts asked for and what came of it.
// docs/audit.md describes its format, which must stay readable for good.
package audit

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// maxLineBytes is PIPE_BUF: a write of no more never mixes with another process's.
const maxLineBytes = 4096

// The most bytes that a field takes in a line. Together they fit one.
const (
	maxNameBytes    = 128
	maxTargetBytes  = 2560
	maxOutcomeBytes = 512
)

// A Result is the policy's decision on a request.
type Result string

// The Results.
const (
	Allowed Result = "allowed"
	// Approved is for a request that waited for an approver, who approved it.
	Approved Result = "approved"
	Denied   Result = "denied"
	// Undecided is for a request that was rejected as invalid before the policy was applied.
	Undecided Result = "undecided"
)

// A Record is one line of the log, without its time.
type Record struct {
	Principal Principal
	Session   string
	Action    string
	Target    string
	Result    Result
	Profile   string
	Outcome   Outcome

	// A line has each of these only if it is set.
	User, Task string
	Approver   Principal
}

// A Principal names whoever a carrier has authenticated.
type Principal string

// User names the account at the other end of a local carrier.
func User(carrier string, uid uint32) Principal {
	return Principal(carrier + ":uid=" + strconv.FormatUint(uint64(uid), 10))
}

// Bearer names the holder of the token with this SHA-256. It hashes once more,
// since Hosts keep that digest and pairing shows a part of it.
func Bearer(carrier string, tokenDigest [sha256.Size]byte) Principal {
	digest := sha256.Sum256(tokenDigest[:])
	return Principal(fmt.Sprintf("%s:token=%x", carrier, digest[:4]))
}

// SavedHost names a Host that connect has paired with.
func SavedHost(name string) Principal { return Principal("connect:host=" + name) }

func (r Record) line(now time.Time) []byte {
	line := append(make([]byte, 0, 384), `{"time":"`...)
	var optional []byte
	for _, field := range [][2]string{{"user", r.User}, {"task", r.Task}, {"approver", string(r.Approver)}} {
		if field[1] != "" {
			optional = appendField(optional, field[0], field[1], maxNameBytes)
		}
	}
	line = now.UTC().AppendFormat(line, "2006-01-02T15:04:05.000000Z")
	for _, field := range []struct {
		name, value string
		most        int
	}{
		{"principal", string(r.Principal), maxNameBytes},
		{"session", r.Session, maxNameBytes},
		{"action", r.Action, maxNameBytes},
		{"target", r.Target, maxTargetBytes - len(optional)},
		{"policy_result", string(r.Result), maxNameBytes},
		{"profile", r.Profile, maxNameBytes},
		{"outcome", string(r.Outcome), maxOutcomeBytes},
	} {
		line = appendField(line, field.name, field.value, field.most)
	}
	return append(append(line, optional...), "\"}\n"...)
}

// appendField closes the previous field's JSON string, and leaves its own open.
func appendField(line []byte, name, value string, most int) []byte {
	line = append(append(append(line, `","`...), name...), `":"`...)
	return appendEscaped(line, shorten(value, most))
}

// appendEscaped escapes more than JSON demands, so that the file is safe to print as it is.
func appendEscaped(line []byte, text string) []byte {
	for _, r := range text {
		switch {
		case r == '"' || r == '\\':
			line = append(line, '\\', byte(r))
		case unicode.IsPrint(r):
			line = utf8.AppendRune(line, r)
		default:
			for _, unit := range utf16.AppendRune(nil, r) {
				line = fmt.Appendf(line, `\u%04x`, unit)
			}
		}
	}
	return line
}

// shorten drops the middle of a text that would take more than most bytes once escaped.
func shorten(text string, most int) string {
	const ellipsis, widestEscape = "…", len(`\u0000`)
	if len(text)*widestEscape <= most || len(text) <= most && len(appendEscaped(nil, text)) <= most {
		return text
	}
	half := (most - len(ellipsis)) / 2
	head, tail := 0, len(text)
	for room := half; ; {
		_, size := utf8.DecodeRuneInString(text[head:])
		if room -= len(appendEscaped(nil, text[head:head+size])); room < 0 {
			break
		}
		head += size
	}
	for room := half; ; {
		_, size := utf8.DecodeLastRuneInString(text[:tail])
		if room -= len(appendEscaped(nil, text[tail-size:tail])); room < 0 {
			break
		}
		tail -= size
	}
	return text[:head] + ellipsis + text[tail:]
}
