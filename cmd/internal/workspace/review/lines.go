package review

import (
	"bytes"
	"context"
	"slices"
	"sort"
	"strings"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// maxTextBytes is the size past which a file is compared only as a whole.
const maxTextBytes = 32 << 20

// text returns the lines of e, each with its newline if it has one. A link's are its target.
func (l *library) text(ctx context.Context, e entry) (lines []string, isText bool, _ error) {
	if e.Size > maxTextBytes {
		return nil, false, nil
	}
	content, err := l.read(ctx, e)
	if err != nil || bytes.IndexByte(content, 0) >= 0 {
		return nil, false, err
	}
	return slices.Collect(strings.Lines(string(content))), true, nil
}

// An edit replaces the lines from Start to End of one text by those from ReplStart to ReplEnd of another.
type edit = lcs.Diff

// diffLines returns edits in order, no two of which touch.
//
// Package lcs gives up on a shortest answer after a hundred lines of edits. So the texts are first cut at the
// lines that each has exactly once, which also keeps a moved brace or blank line from counting as common.
func diffLines(a, b []string) (edits []edit) {
	start, last := anchor{}, anchor{len(a), len(b)}
	for start.a < last.a && start.b < last.b && a[start.a] == b[start.b] {
		start = anchor{start.a + 1, start.b + 1}
	}
	for start.a < last.a && start.b < last.b && a[last.a-1] == b[last.b-1] {
		last = anchor{last.a - 1, last.b - 1}
	}
	for _, end := range append(anchors(a[start.a:last.a], b[start.b:last.b], start.a), last) {
		if !slices.Equal(a[start.a:end.a], b[start.b:end.b]) {
			for _, e := range lcs.DiffLines(a[start.a:end.a], b[start.b:end.b]) {
				edits = append(edits, edit{Start: start.a + e.Start, End: start.a + e.End, ReplStart: start.b + e.ReplStart, ReplEnd: start.b + e.ReplEnd})
			}
		}
		start = anchor{end.a + 1, end.b + 1}
	}
	return slideDown(a, b, edits)
}

// An anchor is the place of one line in both texts.
type anchor struct{ a, b int }

// anchors returns the most lines that are unique in both texts, and in the same order in both.
// Both texts start at the line first.
func anchors(a, b []string, first int) []anchor {
	type sighting struct{ inA, inB, atB int }
	seen := make(map[string]sighting, len(a))
	for _, line := range a {
		seen[line] = sighting{inA: seen[line].inA + 1}
	}
	for i, line := range b {
		if s, has := seen[line]; has {
			seen[line] = sighting{s.inA, s.inB + 1, i}
		}
	}
	// ends[n] is the candidate that ends the best run of n+1, and before links each to the one before it.
	var candidates []anchor
	var ends, before []int
	for i, line := range a {
		s := seen[line]
		if s.inA != 1 || s.inB != 1 {
			continue
		}
		n := sort.Search(len(ends), func(n int) bool { return candidates[ends[n]].b > s.atB })
		if before = append(before, -1); n > 0 {
			before[len(candidates)] = ends[n-1]
		}
		if n == len(ends) {
			ends = append(ends, 0)
		}
		ends[n], candidates = len(candidates), append(candidates, anchor{i, s.atB})
	}
	run := make([]anchor, len(ends))
	for n, at := len(ends)-1, 0; n >= 0; n, at = n-1, before[at] {
		if n == len(ends)-1 {
			at = ends[n]
		}
		run[n] = anchor{first + candidates[at].a, first + candidates[at].b}
	}
	return run
}

// slideDown moves each plain insertion or deletion among equal lines to its last place, and joins edits that then touch.
// The same change thus has the same place in two diffs, and a merge does not make it twice.
func slideDown(a, b []string, edits []edit) (slid []edit) {
	for i, e := range edits {
		if last := len(slid) - 1; last >= 0 && slid[last].End == e.Start {
			e.Start, e.ReplStart, slid = slid[last].Start, slid[last].ReplStart, slid[:last]
		}
		limit := len(a)
		if i+1 < len(edits) {
			limit = edits[i+1].Start
		}
		for e.End < limit && (e.Start == e.End || e.ReplStart == e.ReplEnd) && a[e.Start] == b[e.ReplStart] {
			e = edit{Start: e.Start + 1, End: e.End + 1, ReplStart: e.ReplStart + 1, ReplEnd: e.ReplEnd + 1}
		}
		slid = append(slid, e)
	}
	return slid
}

// A strand is one side of a merge, as far as it has been merged.
type strand struct {
	edits []edit
	// shift is how many more lines it has than the base, before its next edit.
	shift int
}

// take passes the edits that start at or before end, and returns where the last of them ends, if that is later.
func (s *strand) take(end int) int {
	for ; len(s.edits) > 0 && s.edits[0].Start <= end; s.edits = s.edits[1:] {
		end, s.shift = max(end, s.edits[0].End), s.edits[0].ReplEnd-s.edits[0].End
	}
	return end
}

func (s *strand) next(otherwise int) int {
	if len(s.edits) == 0 {
		return otherwise
	}
	return s.edits[0].Start
}

// mergeLines makes both sides' edits of base. Where different ones overlap or touch, it writes both between markers.
func mergeLines(base, ours, theirs []string) (_ []byte, isClean bool) {
	var merged bytes.Buffer
	write := func(lines []string) {
		for _, line := range lines {
			merged.WriteString(line)
		}
	}
	newline := "\n"
	if len(ours) > 0 && strings.HasSuffix(ours[0], "\r\n") {
		newline = "\r\n"
	}
	mark := func(marker string) {
		if merged.Len() > 0 && !bytes.HasSuffix(merged.Bytes(), []byte("\n")) {
			merged.WriteString(newline)
		}
		merged.WriteString(marker + newline)
	}
	o, t := &strand{edits: diffLines(base, ours)}, &strand{edits: diffLines(base, theirs)}
	done := 0
	for isClean = true; len(o.edits)+len(t.edits) > 0; {
		start := min(o.next(len(base)), t.next(len(base)))
		oursStart, theirsStart, end := start+o.shift, start+t.shift, start
		for previous := -1; previous != end; {
			previous, end = end, t.take(o.take(end))
		}
		write(base[done:start])
		switch was, mine, other := base[start:end], ours[oursStart:end+o.shift], theirs[theirsStart:end+t.shift]; {
		case slices.Equal(mine, was):
			write(other)
		case slices.Equal(other, was), slices.Equal(mine, other):
			write(mine)
		default:
			isClean = false
			mark("<<<<<<< yours")
			write(mine)
			mark("=======")
			write(other)
			mark(">>>>>>> sandbox")
		}
		done = end
	}
	write(base[done:])
	return merged.Bytes(), isClean
}
