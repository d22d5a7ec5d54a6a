package screen

import "slices"

// maxHistoryLines is how many of the lines that have scrolled off are drawn again.
const maxHistoryLines = 1000

// A cell has a character with its marks. It is blank if text is empty.
type cell struct {
	text  string
	style style
	// isTail marks the second cell of a wide character.
	isTail bool
}

type line struct {
	// cells leaves out blank ones at the end.
	cells []cell
	// wraps says that the text goes on in the next line.
	wraps bool
}

// A position counts from zero. After a character in the last column, x is the width: the next one starts a line.
type position struct{ x, y int }

// A grid is the main screen or the alternate one.
type grid struct {
	lines   []line
	columns int
	position
	// history has the lines that have left the top, if keepsHistory.
	history      []line
	keepsHistory bool

	saved    position
	savedPen pen
	// keyboard is the stack of the kitty keyboard protocol's flags.
	keyboard []int
}

func newGrid(size Size) *grid { return &grid{lines: make([]line, size.Rows), columns: size.Columns} }

func (g *grid) moveTo(x, y int) {
	g.position = position{max(0, min(x, g.columns-1)), max(0, min(y, len(g.lines)-1))}
}

// fill sets the cells from start up to end.
func (l *line) fill(start, end int, with cell) {
	if start >= end {
		return
	}
	// Half of a wide character cannot stay.
	if 0 < start && start < len(l.cells) && l.cells[start].isTail {
		l.cells[start-1].text = ""
	}
	if end < len(l.cells) {
		l.cells[end].isTail = false
	} else if with == (cell{}) {
		l.cells = l.cells[:min(start, len(l.cells))]
		return
	}
	for len(l.cells) < end {
		l.cells = append(l.cells, cell{})
	}
	for x := start; x < end; x++ {
		l.cells[x] = with
	}
}

// shift moves the cells from the cursor on to the right, or with a negative count to the left.
func (g *grid) shift(count int) {
	l := &g.lines[g.y]
	switch {
	case g.x >= len(l.cells):
	case count < 0:
		l.cells = slices.Delete(l.cells, g.x, min(g.x-count, len(l.cells)))
	default:
		l.cells = slices.Insert(l.cells, g.x, make([]cell, min(count, g.columns))...)
		l.cells = l.cells[:min(len(l.cells), g.columns)]
	}
}

// clear blanks the lines from top up to end.
func (g *grid) clear(top, end int, blank cell) {
	for y := top; y < end; y++ {
		g.lines[y] = line{}
		g.lines[y].fill(0, g.columns, blank)
	}
}

// scroll moves the lines from top up to end upward, or with a negative count downward.
func (g *grid) scroll(top, end, count int, blank cell) {
	if count = max(top-end, min(count, end-top)); count < 0 {
		copy(g.lines[top-count:end], g.lines[top:end])
		g.clear(top, top-count, blank)
		return
	}
	copy(g.lines[top:end], g.lines[top+count:end])
	g.clear(end-count, end, blank)
}

func (g *grid) remember(lines []line) {
	if g.keepsHistory {
		g.history = append(g.history, lines...)
		g.history = g.history[max(0, len(g.history)-maxHistoryLines):]
	}
}

// used returns the number of lines up to the last that has text or the cursor.
func (g *grid) used() int {
	count := len(g.lines)
	for count > g.y+1 && len(g.lines[count-1].cells) == 0 {
		count--
	}
	return count
}

// crop changes the size as terminals do for the alternate screen.
func (g *grid) crop(size Size) {
	g.lines = append(g.lines, make([]line, max(0, size.Rows-len(g.lines)))...)[:size.Rows]
	for y := range g.lines {
		g.lines[y].fill(size.Columns, g.columns, cell{})
	}
	g.columns = size.Columns
	g.moveTo(g.x, g.y)
}

// reflow changes the size as terminals do for the main screen: text is wrapped anew, and the cursor stays with it.
func (g *grid) reflow(size Size) {
	var (
		lines     []line
		cursor    position
		continues bool
	)
	for y, old := range slices.Concat(g.history, g.lines[:g.used()]) {
		if !continues {
			lines = append(lines, line{})
		}
		hasCursor := y == len(g.history)+g.y
		for x, c := range old.cells {
			width := 1
			if x+1 < len(old.cells) && old.cells[x+1].isTail {
				width = 2
			}
			if last := &lines[len(lines)-1]; len(last.cells)+width > size.Columns && !c.isTail {
				last.wraps, lines = true, append(lines, line{})
			}
			last := &lines[len(lines)-1]
			if hasCursor && x == g.x {
				cursor = position{len(last.cells), len(lines) - 1}
			}
			last.cells = append(last.cells, c)
		}
		if hasCursor && g.x >= len(old.cells) {
			cursor = position{min(len(lines[len(lines)-1].cells)+g.x-len(old.cells), size.Columns), len(lines) - 1}
		}
		continues = old.wraps
	}
	top := min(max(0, len(lines)-size.Rows), cursor.y)
	g.history, g.lines, g.columns = nil, make([]line, size.Rows), size.Columns
	g.remember(lines[:top])
	copy(g.lines, lines[top:])
	g.position = position{cursor.x, cursor.y - top}
}
