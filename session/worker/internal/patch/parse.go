package patch

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// The tags that start the lines of a hunk.
const (
	kept    = ' '
	removed = '-'
	added   = '+'
)

type line struct {
	tag  byte
	text string
	end  string // LF, CRLF, or empty
}

type hunk struct {
	number             int // from 1
	oldStart, newStart int // lines before the hunk, according to its header
	lines              []line
	// Set by "\ No newline at end of file": that side ends the file, without a line ending.
	oldEndsBare, newEndsBare bool
}

// old returns the lines that the hunk expects to find.
func (h *hunk) old() []line {
	return slices.DeleteFunc(slices.Clone(h.lines), func(l line) bool { return l.tag == added })
}

// parser reads a diff line by line. It is our own because the libraries insist
// on file headers, which are optional in EIP.
type parser struct {
	rest   string
	number int // of the line last taken
}

func parse(diff string) ([]hunk, error) {
	p := parser{rest: strings.TrimPrefix(diff, bom)}
	if i := strings.IndexByte(p.rest, 0); i >= 0 {
		p.number = strings.Count(p.rest[:i], lf) + 1
		return nil, p.errorf("a NUL byte is not text")
	}
	if !strings.Contains(p.rest, lf) && strings.Contains(p.rest, "\r") {
		return nil, p.errorf("lines end in CR alone; use LF or CRLF")
	}
	if err := p.skipPreamble(); err != nil {
		return nil, err
	}
	if _, end, _ := cutLine(p.rest); end == crlf {
		// No tool ends a hunk header in CRLF, so the whole diff was converted after it was made.
		p.rest = strings.ReplaceAll(p.rest, crlf, lf)
	}
	var hunks []hunk
	for p.rest != "" {
		switch text, _ := p.take(); {
		case strings.TrimSpace(text) == "":
		case strings.HasPrefix(text, "@@"):
			h, err := p.hunk(text)
			if err != nil {
				return nil, err
			}
			h.number = len(hunks) + 1
			hunks = append(hunks, h)
		case hasAnyPrefix(text, "diff ", "Index: ") || strings.HasPrefix(text, "--- ") && strings.HasPrefix(p.rest, "+++ "):
			return nil, p.errorf("a second file starts here; send one patch for each file")
		default:
			return nil, p.errorf("%s follows the lines that the header of hunk %d counts; correct the counts or drop the line",
				quote(text), len(hunks))
		}
	}
	if len(hunks) == 0 {
		return nil, p.errorf("the patch ends without a hunk; a hunk starts with a line such as \"@@ -1,3 +1,4 @@\"")
	}
	return hunks, nil
}

// skipPreamble stops before the first hunk.
// It skips only the header lines that it recognizes, so that no part of a change is silently dropped.
func (p *parser) skipPreamble() error {
	named := false
	for p.rest != "" && !strings.HasPrefix(p.rest, "@@") {
		switch text, _ := p.take(); {
		case strings.TrimSpace(text) == "":
		case hasAnyPrefix(text, "old mode ", "new mode ", "new file ", "deleted file ", "similarity index ",
			"rename ", "copy ", "Binary files ", "GIT binary patch"):
			return p.errorf("%s asks for more than a change to the text of an existing file", quote(text))
		case !hasAnyPrefix(text, "diff ", "index ", "Index: ", "====", "--- ", "+++ "):
			return p.errorf("expected a hunk header such as \"@@ -1,3 +1,4 @@\", found %s", quote(text))
		case named:
			return p.errorf("a second file starts here; send one patch for each file")
		default:
			named = strings.HasPrefix(text, "+++ ")
		}
	}
	return nil
}

func (p *parser) hunk(header string) (hunk, error) {
	oldRange, newRange, ok := parseHeader(header)
	if !ok {
		return hunk{}, p.errorf("%s is not a hunk header such as \"@@ -1,3 +1,4 @@\"", quote(header))
	}
	h := hunk{oldStart: oldRange.start, newStart: newRange.start}
	oldLeft, newLeft := oldRange.count, newRange.count
	for oldLeft > 0 || newLeft > 0 {
		if p.rest == "" || strings.HasPrefix(p.rest, "@@") {
			return hunk{}, p.errorf("the hunk ends %d old and %d new lines short of the counts in %s", oldLeft, newLeft, quote(header))
		}
		l, err := p.bodyLine()
		if err != nil {
			return hunk{}, err
		}
		if l.tag != added {
			oldLeft--
		}
		if l.tag != removed {
			newLeft--
		}
		if oldLeft < 0 || newLeft < 0 {
			return hunk{}, p.errorf("the hunk has more lines than %s counts", quote(header))
		}
		if strings.HasPrefix(p.rest, `\`) {
			// diff translates the "\ No newline" marker, so only its backslash is checked.
			// diff adds only an LF before the marker, so a CR there is the file's last byte.
			if _, end := p.take(); l.end == crlf && end != crlf {
				l.text += "\r"
			}
			if l.tag != added && oldLeft > 0 || l.tag != removed && newLeft > 0 {
				return hunk{}, p.errorf("the \"No newline\" marker follows a line that is not the last")
			}
			l.end = ""
			h.oldEndsBare = h.oldEndsBare || l.tag != added
			h.newEndsBare = h.newEndsBare || l.tag != removed
		}
		h.lines = append(h.lines, l)
	}
	return h, nil
}

func (p *parser) bodyLine() (line, error) {
	text, end := p.take()
	if text == "" { // an empty context line whose space an editor trimmed
		return line{tag: kept, end: end}, nil
	}
	if tag := text[0]; tag == kept || tag == removed || tag == added {
		return line{tag: tag, text: text[1:], end: end}, nil
	}
	return line{}, p.errorf("%s does not start with a space, \"-\" or \"+\"", quote(text))
}

func (p *parser) take() (text, end string) {
	text, end, p.rest = cutLine(p.rest)
	p.number++
	return text, end
}

func (p *parser) errorf(format string, args ...any) error {
	return wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "line %d of the patch: %s", max(p.number, 1), fmt.Sprintf(format, args...)).
		WithField("patch", "invalid_patch")
}

// lineRange is count lines that follow the first start lines of a file.
type lineRange struct{ start, count int }

// parseHeader reads "@@ -a[,b] +c[,d] @@", and ignores what follows it.
func parseHeader(header string) (oldRange, newRange lineRange, ok bool) {
	fields := strings.Fields(header)
	if len(fields) < 4 || fields[0] != "@@" || !strings.HasPrefix(fields[3], "@@") {
		return oldRange, newRange, false
	}
	oldRange, oldOK := parseRange(fields[1], "-")
	newRange, newOK := parseRange(fields[2], "+")
	return oldRange, newRange, oldOK && newOK && (oldRange.count > 0 || newRange.count > 0)
}

func parseRange(field, sign string) (lineRange, bool) {
	field, signed := strings.CutPrefix(field, sign)
	first, length, counted := strings.Cut(field, ",")
	if !counted {
		length = "1"
	}
	start, startErr := strconv.ParseUint(first, 10, 31)
	count, countErr := strconv.ParseUint(length, 10, 31)
	if !signed || startErr != nil || countErr != nil || start == 0 && count > 0 {
		return lineRange{}, false
	}
	if count > 0 { // an empty range names the line before it, any other its first line
		start--
	}
	return lineRange{start: int(start), count: int(count)}, true
}

func hasAnyPrefix(s string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(s, prefix) })
}
