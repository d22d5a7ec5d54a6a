package screen

import (
	"cmp"
	"fmt"
	"slices"
)

func (s *Screen) writef(format string, numbers ...any) {
	s.out = fmt.Appendf(s.out, format, numbers...)
}

// Paint draws the screen, below what has scrolled off it, and sets its modes. The terminal is as a shell leaves it, at the start of a line.
func (s *Screen) Paint() []byte {
	s.out = s.out[:0]
	lines := slices.Concat(s.main.history, s.main.lines)
	for y, l := range lines {
		s.writeCells(l.cells)
		// Where the terminal wraps by itself, it knows that the text goes on.
		if y+1 < len(lines) && (!l.wraps || len(l.cells) < s.columns || len(lines[y+1].cells) == 0) {
			s.write("\r\n")
		}
	}
	if s.isAlternate() {
		s.writePosition(s.main.position)
		s.write(enterAlternate)
		s.writeLines()
	}
	s.writeState(modes{})
	return s.out
}

// Snapshot returns what makes a new Screen of this size the same as s.
func (s *Screen) Snapshot() []byte {
	s.Paint()
	if s.title != "" {
		s.write("\x1b]2;" + s.title + "\a")
	}
	return slices.Clone(s.out)
}

// writeCells starts and ends with the default pen.
func (s *Screen) writeCells(cells []cell) {
	var current style
	for _, c := range cells {
		if c.style != current {
			current = c.style
			s.write(current.sequence())
		}
		if !c.isTail {
			s.write(cmp.Or(c.text, " "))
		}
	}
	if current != "" {
		s.write(style("").sequence())
	}
}

func (s *Screen) writeLines() {
	s.write("\x1b[0m\x1b[2J")
	for y, l := range s.lines {
		if len(l.cells) > 0 {
			s.writePosition(position{0, y})
			s.writeCells(l.cells)
		}
	}
}

func (s *Screen) writePosition(p position) { s.writef("\x1b[%d;%dH", p.y+1, min(p.x, s.columns-1)+1) }

func (s *Screen) writeMargins() {
	if s.hasMargins() {
		s.writef("\x1b[%d;%dr", s.top+1, s.end)
	}
}

// writeState follows the cells with all else, on a terminal that has the modes current.
func (s *Screen) writeState(current modes) {
	s.writeMargins()
	if s.saved != (position{}) {
		s.writePosition(s.saved)
		s.write("\x1b7")
	}
	s.writePosition(s.position)
	s.writeColumnAndPen()
	s.out = current.appendChange(s.out, s.modes)
}

// writeColumnAndPen needs the cursor in its line. Only a character takes it past the last column.
func (s *Screen) writeColumnAndPen() {
	x, cells := min(s.x, s.columns-1), s.lines[s.y].cells
	isPast := s.x == s.columns && len(cells) == s.columns
	if isPast && cells[x].isTail {
		x--
	}
	if s.writef("\x1b[%dG", x+1); isPast {
		s.writeCells(cells[x:])
	}
	s.write(s.style.sequence())
}

// Leave returns the terminal to how a shell expects it, at the start of a line below the program's text.
func (s *Screen) Leave() []byte {
	s.out = s.modes.appendChange(s.out[:0], modes{})
	if s.endLink(); s.isAlternate() {
		s.write(leaveAlternate)
	}
	if s.hasMargins() {
		s.write(dropMargins)
	}
	if s.style != "" || s.isAlternate() {
		s.write(style("").sequence())
	}
	last := s.main.used() - 1
	if last > s.main.y {
		s.writef("\x1b[%dB", last-s.main.y)
	}
	if len(s.main.lines[last].cells) > 0 || s.main.x > 0 {
		s.write("\r\n")
	}
	return s.out
}

// asideModes mark what is pasted, so that it is not taken for keys.
func asideModes() (m modes) {
	m.set(bracketedPaste, true)
	return m
}

// StepAside gives the caller a blank screen with plain keys until Resume. Nothing may be taken meanwhile.
func (s *Screen) StepAside() []byte {
	s.out = s.modes.appendChange(s.out[:0], asideModes())
	if s.endLink(); !s.isAlternate() {
		s.write(enterAlternate)
	}
	s.write("\x1b[r\x1b[0m\x1b[2J\x1b[H")
	return s.out
}

// Resume shows the program's screen again.
func (s *Screen) Resume() []byte {
	s.out = s.out[:0]
	current := asideModes()
	if s.isAlternate() {
		s.writeLines()
		s.writeState(current)
		return s.out
	}
	// The terminal has kept the main screen, with what was there before the program started, and the cursor.
	s.writeMargins()
	s.write(leaveAlternate)
	s.writeColumnAndPen()
	s.out = current.appendChange(s.out, s.modes)
	return s.out
}

// Cover shows a line of text over the program's, until Uncover. Nothing may be taken meanwhile.
//
// On the main screen it covers the cursor's line, since the program started at some line of the terminal
// that is unknown here, and so no other can be found and put back.
func (s *Screen) Cover(text string) []byte {
	return s.inCoveredLine(func(line) {
		s.write("\x1b[0;1;7m" + widths.Truncate(" "+printable(text)+" ", s.columns-1, "…") + "\x1b[0m")
	})
}

// Uncover puts back the line that Cover took.
func (s *Screen) Uncover() []byte {
	return s.inCoveredLine(func(l line) { s.writeCells(l.cells) })
}

func (s *Screen) inCoveredLine(write func(line)) []byte {
	overwriting := s.modes
	overwriting.inserts = false
	s.out = s.modes.appendChange(s.out[:0], overwriting)
	y := s.y
	if s.endLink(); s.isAlternate() {
		y = len(s.lines) - 1
		s.writePosition(position{0, y})
	}
	s.write("\r\x1b[0m\x1b[K")
	if write(s.lines[y]); s.isAlternate() {
		s.writePosition(s.position)
	}
	s.writeColumnAndPen()
	s.out = overwriting.appendChange(s.out, s.modes)
	return s.out
}

// Retitle sets the window's title.
func (s *Screen) Retitle() []byte {
	s.out = s.out[:0]
	s.writeTitle()
	return s.out
}
