package appserver

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/workspace/review"
)

const (
	// rowBytes is where a longer line goes on in the next row. So a window is small, and nothing is hidden.
	rowBytes = 400
	// keptListings spare a diff for each window that is scrolled to.
	keptListings = 3
)

// isRowFull reports whether a row of that length ends before the next byte. It splits no character.
func isRowFull(length int, next byte) bool {
	return length >= rowBytes && utf8.RuneStart(next) || length >= rowBytes+utf8.UTFMax
}

// A row is one of a diff or of a file. Only the first row of a line has its numbers.
type row struct {
	// Sign is "+", "-" or " " for a line, "@" for the start of a hunk, and "\" for a remark.
	Sign string `json:"sign"`
	Old  uint32 `json:"old,omitzero"`
	New  uint32 `json:"new,omitzero"`
	Text string `json:"text"`
}

// appendLine splits r as needed.
func appendLine(rows []row, r row) []row {
	text := strings.TrimSuffix(r.Text, "\n")
	for {
		end := min(rowBytes, len(text))
		for end < len(text) && !isRowFull(end, text[end]) {
			end++
		}
		r.Text, text = text[:end], text[end:]
		if rows, r = append(rows, r), (row{Sign: r.Sign}); text == "" {
			return rows
		}
	}
}

func rowsOfText(text string) (rows []row) {
	number := uint32(0)
	for line := range strings.Lines(text) {
		number++
		rows = appendLine(rows, row{Sign: " ", New: number, Text: line})
	}
	return rows
}

func rowsOfHunks(hunks []review.Hunk) (rows []row) {
	for _, h := range hunks {
		rows = append(rows, row{Sign: "@", Text: fmt.Sprintf("@@ -%d,%d +%d,%d @@", h.OldStart, h.OldLines, h.NewStart, h.NewLines)})
		oldNumber, newNumber := uint32(h.OldStart), uint32(h.NewStart)
		for _, line := range h.Lines {
			r := row{Sign: line[:1], Text: line[1:]}
			if r.Sign != "+" {
				r.Old, oldNumber = oldNumber, oldNumber+1
			}
			if r.Sign != "-" {
				r.New, newNumber = newNumber, newNumber+1
			}
			if rows = appendLine(rows, r); !strings.HasSuffix(line, "\n") {
				rows = append(rows, row{Sign: `\`, Text: "No newline at end of file"})
			}
		}
	}
	return rows
}

// listings are the rows of the diffs and files that were last looked at.
type listings struct {
	mu     sync.Mutex
	recent []*listing
}

type listing struct {
	// look is the page's own word for one view of one file.
	look string
	// mu is held while the rows are made, since the page asks for several windows at once.
	mu   sync.Mutex
	rows []row
}

// window calls load unless it has the rows of that look.
func (ls *listings) window(look string, w window, load func() ([]row, error)) (_ part[row], err error) {
	l := ls.find(look)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.rows == nil {
		l.rows, err = load()
	}
	shown := cut(l.rows, w)
	for i := range shown.Rows {
		shown.Rows[i].Text = quote.Visible(shown.Rows[i].Text)
	}
	return shown, err
}

func (ls *listings) find(look string) *listing {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if i := slices.IndexFunc(ls.recent, func(l *listing) bool { return l.look == look }); i >= 0 {
		return ls.recent[i]
	}
	ls.recent = append([]*listing{{look: look}}, ls.recent[:min(len(ls.recent), keptListings-1)]...)
	return ls.recent[0]
}
