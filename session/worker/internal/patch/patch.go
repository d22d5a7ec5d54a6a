// Package patch applies a unified diff to a text.
//
// It tolerates differences that do not change a diff's meaning: line endings, a byte order
// mark, and wrong line numbers if the context fits in only one place. It never guesses.
package patch

import (
	"context"
	"fmt"
	"strings"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const (
	lf   = "\n"
	crlf = "\r\n"
	bom  = "\uFEFF"
)

// Apply returns text with every hunk of diff applied, and the number of hunks.
// A malformed diff is invalid_params, and one that does not fit is conflict.
func Apply(ctx context.Context, text, diff string) (string, int, error) {
	hunks, err := parse(diff)
	if err != nil {
		return "", 0, err
	}
	// A byte order mark that the diff does not mention stays in front of the first line.
	keepMark := false
	if old := hunks[0].old(); len(old) == 0 || !strings.HasPrefix(old[0].text, bom) {
		text, keepMark = strings.CutPrefix(text, bom)
	}
	e := editor{text: text, allCRLF: strings.Contains(text, crlf) && strings.Count(text, crlf) == strings.Count(text, lf)}
	e.out.Grow(len(text) + len(diff))
	for i := range hunks {
		if err := ctx.Err(); err != nil {
			return "", 0, err
		}
		at, err := e.locate(&hunks[i])
		if err != nil {
			return "", 0, err
		}
		e.apply(&hunks[i], at)
	}
	result := e.finish()
	if keepMark && !strings.HasPrefix(result, bom) {
		result = bom + result
	}
	return result, len(hunks), nil
}

// position is the start of a line.
type position struct{ lines, bytes int }

// editor passes once over a text, and builds the new one.
type editor struct {
	text    string
	allCRLF bool
	flat    string // see flattened; empty until a hunk has to be searched for

	done      position // how much of text is accounted for in out
	growth    int      // lines added so far, less lines removed
	displaced bool     // a hunk was not where its header said

	out strings.Builder
	// The ending of out's last line, held back as the file may have to end without one.
	pendingEnd string
	closed     bool // out ends the file, without a line ending
}

// apply copies the text up to at, and then carries out h, which fits there.
func (e *editor) apply(h *hunk, at position) {
	e.copyTo(at.bytes)
	e.done = at
	verbatim := e.sharesEndings(h)
	nearby := e.endingNear(at.bytes)
	unfinished := false
	for _, l := range h.lines {
		if l.tag == added {
			if verbatim && l.end != "" {
				e.writeLine(l.text, l.end)
			} else {
				e.writeLine(l.text, nearby)
			}
			unfinished = l.end == ""
			e.growth++
			continue
		}
		text, end, rest := cutLine(e.text[e.done.bytes:])
		e.done = position{e.done.lines + 1, len(e.text) - len(rest)}
		if end != "" {
			nearby = end
		}
		if l.tag == kept {
			e.writeLine(text, nearby)
		} else {
			e.growth--
		}
	}
	if e.done.bytes == len(e.text) {
		// A missing final newline stays missing unless the diff has a "\ No newline" marker for the old text.
		wasBare := e.text != "" && !strings.HasSuffix(e.text, lf)
		e.closed = h.newEndsBare || unfinished || wasBare && !h.oldEndsBare
	}
}

// sharesEndings reports whether the line endings in h match those of the text that it changes. If so, its added lines keep their own endings.
func (e *editor) sharesEndings(h *hunk) bool {
	rest, compared := e.text[e.done.bytes:], false
	for _, l := range h.old() {
		var end string
		if _, end, rest = cutLine(rest); end == "" || l.end == "" {
			continue
		}
		if end != l.end {
			return false
		}
		compared = true
	}
	return compared || !e.allCRLF
}

// endingNear returns the ending of the line at offset, or else of the last line that has one.
func (e *editor) endingNear(offset int) string {
	if _, end, _ := cutLine(e.text[offset:]); end != "" {
		return end
	}
	if strings.HasSuffix(e.text[:strings.LastIndex(e.text, lf)+1], crlf) {
		return crlf
	}
	return lf
}

func (e *editor) writeLine(text, end string) {
	e.out.WriteString(e.pendingEnd)
	e.out.WriteString(text)
	e.pendingEnd = end
}

// copyTo takes over the unchanged lines before offset.
func (e *editor) copyTo(offset int) {
	lines := e.text[e.done.bytes:offset]
	if lines == "" {
		return
	}
	last := strings.LastIndex(lines[:len(lines)-1], lf) + 1
	text, end, _ := cutLine(lines[last:])
	if end == "" {
		end, e.closed = e.endingNear(offset), true
	}
	e.writeLine(lines[:last+len(text)], end)
}

// finish returns the new text.
func (e *editor) finish() string {
	e.copyTo(len(e.text))
	if !e.closed {
		e.out.WriteString(e.pendingEnd)
	}
	return e.out.String()
}

// cutLine splits off the first line of s. Its end is empty if s has no LF.
func cutLine(s string) (text, end, rest string) {
	text, rest, found := strings.Cut(s, lf)
	if !found {
		return s, "", ""
	}
	if text, found = strings.CutSuffix(text, "\r"); found {
		return text, crlf, rest
	}
	return text, lf, rest
}

// quote shows the start of a line in an error.
func quote(text string) string {
	return fmt.Sprintf("%.200q", text)
}

func conflict(h *hunk, format string, args ...any) error {
	return wire.Errorf(eipv1.ErrorType_CONFLICT, "hunk %d %s", h.number, fmt.Sprintf(format, args...)).
		WithHint(eipv1.RetryHint_RECONCILE_FIRST)
}
