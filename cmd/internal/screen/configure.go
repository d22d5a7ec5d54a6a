package screen

// configure applies a command that sets a mode. The terminal gets the change in this package's own words, never the command.
func (s *Screen) configure(t token) {
	numbers, next := t.numbers(), s.modes
	switch t.name {
	case "?h", "?l":
		for _, mode := range numbers {
			s.setPrivateMode(mode, t.name == "?h")
		}
		return
	case "h", "l":
		if t.body == "4" {
			next.inserts = t.name == "h"
		}
	case " q":
		next.cursorShape = min(numbers[0], 6)
	case ">m", ">n":
		if numbers[0] == 4 || t.body == "" {
			next.otherKeys = min(append(numbers, 0)[1], 2)
		}
	case ">u", "<u", "=u":
		s.changeKeyboard(t.name, numbers[0], append(numbers, 0)[1])
		next.keyboard = s.keyboardFlags()
	case "!p":
		s.softReset()
		return
	}
	s.setModes(next)
}

func (s *Screen) configureByEscape(name string) {
	switch name {
	case "=", ">":
		next := s.modes
		next.keypad = name == "="
		s.setModes(next)
	case "(0", "(B", "(A":
		s.drawsLines[0] = name == "(0"
	case ")0", ")B", ")A":
		s.drawsLines[1] = name == ")0"
	case "c":
		s.useAlternate(false)
		s.softReset()
		s.setModes(modes{})
		s.keyboard, s.position = nil, position{}
		s.clear(0, len(s.lines), cell{})
		s.write("\x1b[H\x1b[2J")
	}
}

func (s *Screen) setModes(next modes) {
	s.out, s.modes = s.modes.appendChange(s.out, next), next
}

func (s *Screen) setPrivateMode(mode int, on bool) {
	switch next := s.modes; mode {
	case 47, 1047, 1049:
		s.useAlternate(on)
	case 1048:
		name := choose(on, "7", "8")
		s.escape(name)
		s.write("\x1b" + name)
	case 9, 1000, 1002, 1003: // one way of reporting the mouse replaces another
		for _, other := range []int{9, 1000, 1002, 1003} {
			next.set(other, on && other == mode)
		}
		s.setModes(next)
	default:
		next.set(mode, on)
		s.setModes(next)
	}
}

const enterAlternate, leaveAlternate = "\x1b[?1049h", "\x1b[?1049l"

func (s *Screen) useAlternate(on bool) {
	if on == s.isAlternate() {
		return
	}
	// Each screen has its own keyboard flags, though not on every terminal.
	next := s.modes
	next.keyboard = 0
	s.setModes(next)
	if on {
		s.saveCursor()
		s.grid = newGrid(s.Size())
		s.position = s.main.position
	} else {
		s.grid = s.main
		s.setPen(s.savedPen)
	}
	s.write(choose(on, enterAlternate, leaveAlternate))
	next.keyboard = s.keyboardFlags()
	s.setModes(next)
}

func (g *grid) keyboardFlags() int {
	if len(g.keyboard) == 0 {
		return 0
	}
	return g.keyboard[len(g.keyboard)-1]
}

func (g *grid) changeKeyboard(name string, number, how int) {
	const deepest, allFlags, add, remove = 16, 31, 2, 3
	flags := number & allFlags
	switch name {
	case "<u":
		g.keyboard = g.keyboard[:max(0, len(g.keyboard)-max(number, 1))]
		return
	case "=u":
		switch how {
		case add:
			flags |= g.keyboardFlags()
		case remove:
			flags = g.keyboardFlags() &^ flags
		}
		g.keyboard = g.keyboard[:max(0, len(g.keyboard)-1)]
	}
	g.keyboard = append(g.keyboard[max(0, len(g.keyboard)-deepest):], flags)
}

func (s *Screen) softReset() {
	next := s.modes
	next.inserts, next.keypad = false, false
	next.set(1, false)
	next.set(autoWrap, true)
	next.set(visibleCursor, true)
	s.setModes(next)
	s.drawsLines, s.charset = [2]bool{}, 0
	s.setPen(pen{})
	s.write(s.style.sequence())
	if s.hasMargins() {
		s.top, s.end = 0, len(s.lines)
		s.write(dropMargins)
	}
}

// dropMargins keeps the cursor, which a change of margins sends home.
const dropMargins = "\x1b7\x1b[r\x1b8"

func (s *Screen) hasMargins() bool { return s.top > 0 || s.end < len(s.lines) }
