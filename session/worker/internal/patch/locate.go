package patch

import (
	"fmt"
	"strings"
)

// locate returns where h applies: where its header says if it fits there, and
// otherwise at the only place that has its lines.
func (e *editor) locate(h *hunk) (position, error) {
	old := h.old()
	if len(old) == 0 && (e.displaced || h.newStart != h.oldStart+e.growth) {
		return position{}, conflict(h, "has no context, and the line numbers of the patch do not agree; add context lines")
	}
	at, misfit := e.try(h, old, h.oldStart)
	// Once one hunk's line number was wrong, a fit at the stated line may be a coincidence.
	if misfit == "" && !e.displaced {
		return at, nil
	}
	if len(old) > 0 {
		switch places := e.search(h, old); len(places) {
		case 1:
			e.displaced = true
			if at, misfit = e.try(h, old, places[0]); misfit == "" {
				return at, nil
			}
		case 2:
			return position{}, conflict(h, "fits at line %d and at line %d, and the line numbers of the patch are off; correct them or add context lines",
				places[0]+1, places[1]+1)
		}
	}
	return position{}, conflict(h, "does not fit: %s", misfit)
}

// try tests h after the first start lines, and says why if it does not fit.
func (e *editor) try(h *hunk, old []line, start int) (at position, misfit string) {
	if start < e.done.lines {
		return at, fmt.Sprintf("it starts at line %d, before the end of the previous hunk", start+1)
	}
	rest := e.text[e.done.bytes:]
	for n := e.done.lines; n < start; n++ {
		if rest == "" {
			return at, fmt.Sprintf("the file has only %d lines", n)
		}
		_, _, rest = cutLine(rest)
	}
	at = position{start, len(e.text) - len(rest)}
	var text, end string
	for i, l := range old {
		if rest == "" {
			return at, fmt.Sprintf("the file ends after line %d, where the patch expects %s", start+i, quote(l.text))
		}
		if text, end, rest = cutLine(rest); text != l.text {
			return at, fmt.Sprintf("line %d is %s, but the patch expects %s", start+i+1, quote(text), quote(l.text))
		}
	}
	switch {
	case (h.oldEndsBare || h.newEndsBare) && rest != "":
		return at, fmt.Sprintf("the patch expects the file to end after line %d", start+len(old))
	case h.oldEndsBare && end != "":
		return at, "the file ends with a newline, and the patch says that it does not"
	}
	return at, ""
}

// search returns up to two places that have the lines old, each as the number of lines before it.
func (e *editor) search(h *hunk, old []line) []int {
	var joined strings.Builder
	joined.WriteString(lf)
	for _, l := range old {
		joined.WriteString(l.text)
		joined.WriteString(lf)
	}
	flat, wanted := e.flattened(), joined.String()
	from := 0
	if h.oldEndsBare || h.newEndsBare {
		from = max(0, len(flat)-len(wanted))
	}
	var places []int
	for len(places) < 2 {
		i := strings.Index(flat[from:], wanted)
		if i < 0 {
			break
		}
		places = append(places, strings.Count(flat[:from+i], lf))
		from += i + 1
	}
	return places
}

// flattened returns the text with an LF on both sides of every line, so that a
// search for lines is a search for a substring.
func (e *editor) flattened() string {
	if e.flat == "" {
		e.flat = lf + strings.ReplaceAll(e.text, crlf, lf)
		if !strings.HasSuffix(e.flat, lf) {
			e.flat += lf
		}
	}
	return e.flat
}
