package metrics

import (
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// The most entries that a client accepts in a map.
const (
	maxDevices     = 64
	maxFilesystems = 16
)

// A kernel is where procfs and sysfs are mounted.
type kernel struct{ proc, sys string }

func (k kernel) read(name string) string { return readFile(k.proc, name) }

// readFile returns "" for a file that cannot be read, which every parser takes as nothing known.
func readFile(dir, name string) string {
	text, err := os.ReadFile(filepath.Join(dir, name))
	if err != nil {
		return ""
	}
	return string(text)
}

// A row is the words of one line.
type row []string

// words splits at ASCII blanks alone: the kernel lets other spaces into names.
func words(line string) row {
	return strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' || r == '\n' })
}

// rows yields the lines of text that are not blank.
func rows(text string) iter.Seq[row] {
	return func(yield func(row) bool) {
		for line := range strings.Lines(text) {
			if r := words(line); len(r) > 0 && !yield(r) {
				return
			}
		}
	}
}

// word returns "" past the end.
func (r row) word(i int) string {
	if i >= len(r) {
		return ""
	}
	return r[i]
}

func (r row) number(i int) *uint64 { return number(r.word(i)) }

// pairs returns the words of the form key=value.
func (r row) pairs() map[string]string {
	pairs := map[string]string{}
	for _, word := range r {
		if key, value, ok := strings.Cut(word, "="); ok {
			pairs[key] = value
		}
	}
	return pairs
}

// parseCounters reads lines that begin with a name and a number.
func parseCounters(text string) map[string]*uint64 {
	counters := map[string]*uint64{}
	for r := range rows(text) {
		counters[strings.TrimSuffix(r[0], ":")] = r.number(1)
	}
	return counters
}

func number(word string) *uint64 {
	n, err := strconv.ParseUint(word, 10, 64)
	if err != nil {
		return nil
	}
	return &n
}

func scale(n *uint64, unit uint64) *uint64 {
	if n == nil {
		return nil
	}
	return new(*n * unit)
}

// difference is nil unless both are known and it is not negative.
func difference(a, b *uint64) *uint64 {
	if a == nil || b == nil || *a < *b {
		return nil
	}
	return new(*a - *b)
}

// trim leaves the first limit names that JSON can carry, and reports whether it removed any.
func trim[T any](named map[string]T, limit int) (truncated bool) {
	for _, name := range slices.Sorted(maps.Keys(named)) {
		if limit > 0 && utf8.ValidString(name) {
			limit--
		} else {
			delete(named, name)
			truncated = true
		}
	}
	return truncated
}
