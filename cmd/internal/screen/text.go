package screen

import (
	"io"
	"strings"
)

// A TextWriter passes on a program's text with its colours, for a terminal that the program has not been given.
// Nothing that it passes leaves the line, or makes the terminal answer.
type TextWriter struct {
	to      io.Writer
	scanner scanner
	pen     pen
	out     []byte
}

// NewTextWriter returns one that writes to w.
func NewTextWriter(w io.Writer) *TextWriter { return &TextWriter{to: w} }

// Write leaves the terminal with its default pen, so that others can write between two calls.
func (w *TextWriter) Write(p []byte) (int, error) {
	if w.out = w.out[:0]; w.pen != (pen{}) {
		w.out = append(w.out, w.pen.style().sequence()...)
	}
	w.scanner.scan(p, func(t token) {
		switch {
		case t.kind == command && t.name == "m":
			w.pen.apply(t.body)
		case t.kind == command && (t.name == "K" || t.name == "G"):
		case t.kind == control && strings.IndexByte("\b\t\n\r", t.raw[0]) >= 0:
		case t.kind != character:
			return
		}
		w.out = append(w.out, t.raw...)
	})
	if w.pen != (pen{}) {
		w.out = append(w.out, style("").sequence()...)
	}
	if _, err := w.to.Write(w.out); err != nil {
		return 0, err
	}
	return len(p), nil
}
