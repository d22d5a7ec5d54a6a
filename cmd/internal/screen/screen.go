// Package screen stands between a program in a sandbox and the user's terminal.
//
// It passes on what draws on the program's screen, and the questions whose answers have no text of the program's
// choosing. All else is dropped: the clipboard, the window, colours and fonts, images, files and notifications.
// It also keeps what the screen shows, so that it can be drawn again on another terminal, or after a question.
package screen

import (
	"cmp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/mattn/go-runewidth"
)

// A Size counts cells.
type Size struct {
	Rows    int `json:"rows"`
	Columns int `json:"columns"`
}

// atLeastUsable leaves room for a wide character.
func (s Size) atLeastUsable() Size { return Size{max(s.Rows, 1), max(s.Columns, 2)} }

// A Screen is a program's terminal. Its methods return what to write to the user's, which is valid until the next call.
// It is not safe for concurrent use.
type Screen struct {
	// Label starts the window's title, so that a program cannot pass for another. After a change, call Retitle.
	Label string

	scanner scanner
	// grid is main or the alternate one.
	*grid
	main *grid
	// Lines from top up to end scroll.
	top, end int
	pen      pen
	style    style
	modes    modes
	title    string
	inLink   bool
	// drawsLines says which of G0 and G1 is DEC's set for drawing, and charset which is in use.
	drawsLines [2]bool
	charset    int
	// last is the character to repeat.
	last string

	out []byte
}

// New returns a blank Screen.
func New(size Size) *Screen {
	main := newGrid(size.atLeastUsable())
	main.keepsHistory = true
	return &Screen{grid: main, main: main, end: len(main.lines)}
}

// Size returns the one that it has now.
func (s *Screen) Size() Size { return Size{len(s.lines), s.columns} }

// Resize follows the user's terminal, which needs no telling.
func (s *Screen) Resize(size Size) {
	if size = size.atLeastUsable(); size == s.Size() {
		return
	}
	if s.main.reflow(size); s.isAlternate() {
		s.crop(size)
	}
	s.top, s.end = 0, size.Rows
}

func (s *Screen) isAlternate() bool { return s.grid != s.main }

// Take applies a program's output, and returns what the user's terminal may have of it: whole sequences only.
func (s *Screen) Take(output []byte) []byte {
	s.out = s.out[:0]
	s.scanner.scan(output, func(t token) {
		var passes bool
		switch t.kind {
		case character:
			s.print(string(t.raw))
		case control:
			passes = s.control(t.raw[0])
		case escape:
			passes = s.escape(t.name)
		case command:
			if passes = s.draw(t) || isHarmlessQuestion(t); !passes {
				s.configure(t)
			}
		case system:
			s.system(t.body)
		}
		if passes {
			s.out = append(s.out, t.raw...)
		}
	})
	return s.out
}

// Unfinished returns how many of the bytes that were taken belong to a sequence that has not ended.
func (s *Screen) Unfinished() int { return len(s.scanner.unfinished) }

func (s *Screen) write(text string) { s.out = append(s.out, text...) }

// drawingSet has what DEC's set shows for the bytes from _ to ~.
var drawingSet = []rune(" ◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·")

// widths does not follow the locale, as terminals do not by default.
var widths = runewidth.Condition{StrictEmojiNeutral: true}

func (s *Screen) print(text string) {
	if s.drawsLines[s.charset] && '_' <= text[0] && text[0] <= '~' {
		text = string(drawingSet[text[0]-'_'])
	}
	s.write(text)
	r, _ := utf8.DecodeRuneInString(text)
	width := widths.RuneWidth(r)
	if width == 0 {
		s.addMark(text)
		return
	}
	if s.x+width > s.columns {
		if s.x = s.columns - width; s.modes.has(autoWrap) {
			s.lines[s.y].wraps, s.x = true, 0
			s.lineFeed()
		}
	}
	if s.modes.inserts {
		s.shift(width)
	}
	l := &s.lines[s.y]
	l.fill(s.x, s.x+width, cell{style: s.style, isTail: true})
	l.cells[s.x] = cell{text: text, style: s.style}
	s.x, s.last = s.x+width, text
}

func (s *Screen) addMark(mark string) {
	const longestCell = 32
	cells, x := s.lines[s.y].cells, s.x-1
	if 0 < x && x < len(cells) && cells[x].isTail {
		x--
	}
	if 0 <= x && x < len(cells) && cells[x].text != "" && len(cells[x].text) < longestCell {
		cells[x].text += mark
	}
}

// blank is what erasing leaves.
func (s *Screen) blank() cell {
	if s.pen[background] == "" {
		return cell{}
	}
	return cell{style: style(";" + s.pen[background])}
}

func (s *Screen) lineFeed() {
	if s.y == s.end-1 {
		s.scrollUp(1)
	} else if s.y < len(s.lines)-1 {
		s.y++
	}
}

func (s *Screen) scrollUp(count int) {
	if s.top == 0 {
		s.remember(s.lines[:min(count, s.end)])
	}
	s.scroll(s.top, s.end, count, s.blank())
}

const tabWidth = 8

func (s *Screen) control(c byte) (passes bool) {
	switch c {
	case bel:
	case '\b':
		s.moveTo(min(s.x, s.columns-1)-1, s.y)
	case '\t':
		s.moveTo((s.x/tabWidth+1)*tabWidth, s.y)
	case '\n', '\v', '\f':
		s.lineFeed()
	case '\r':
		s.x = 0
	case 0x0e, 0x0f: // shift out, shift in
		s.charset = int(0x0f - c)
		return false
	default:
		return false
	}
	return true
}

func (s *Screen) escape(name string) (passes bool) {
	switch name {
	case "7":
		s.saveCursor()
	case "8":
		s.restoreCursor()
	case "D":
		s.lineFeed()
	case "E":
		s.x = 0
		s.lineFeed()
	case "M":
		if s.y == s.top {
			s.scroll(s.top, s.end, -1, s.blank())
		} else {
			s.moveTo(s.x, s.y-1)
		}
	default:
		s.configureByEscape(name)
		return false
	}
	return true
}

func (s *Screen) saveCursor() { s.saved, s.savedPen = s.position, s.pen }

func (s *Screen) restoreCursor() {
	s.moveTo(s.saved.x, s.saved.y)
	s.setPen(s.savedPen)
}

func (s *Screen) setPen(p pen) { s.pen, s.style = p, p.style() }

// draw applies a command that moves the cursor or changes cells.
func (s *Screen) draw(t token) (passes bool) {
	if t.name == "m" {
		s.pen.apply(t.body)
		s.setPen(s.pen)
		return true
	}
	numbers := append(t.numbers(), 0)
	count, x := max(numbers[0], 1), min(s.x, s.columns-1)
	switch t.name {
	case "A":
		s.moveTo(x, s.lineAt(-count))
	case "B", "e":
		s.moveTo(x, s.lineAt(count))
	case "C", "a":
		s.moveTo(x+count, s.y)
	case "D":
		s.moveTo(x-count, s.y)
	case "E":
		s.moveTo(0, s.lineAt(count))
	case "F":
		s.moveTo(0, s.lineAt(-count))
	case "G", "`":
		s.moveTo(count-1, s.y)
	case "H", "f":
		s.moveTo(numbers[1]-1, count-1)
	case "d":
		s.moveTo(x, count-1)
	case "I":
		s.moveTo((x/tabWidth+count)*tabWidth, s.y)
	case "Z":
		s.moveTo(((x+tabWidth-1)/tabWidth-count)*tabWidth, s.y)
	case "J", "K":
		return s.erase(numbers[0], t.name == "J")
	case "X":
		s.lines[s.y].fill(x, min(x+count, s.columns), s.blank())
	case "@":
		s.shift(count)
	case "P":
		s.shift(-count)
	case "L":
		s.deleteLines(-count)
	case "M":
		s.deleteLines(count)
	case "S":
		s.scrollUp(count)
	case "T":
		if len(numbers) > 2 { // with more numbers it tracks the mouse
			return false
		}
		s.scroll(s.top, s.end, -count, s.blank())
	case "r":
		top, end := count-1, min(cmp.Or(numbers[1], len(s.lines)), len(s.lines))
		if top >= end-1 {
			return false
		}
		s.top, s.end, s.position = top, end, position{}
	case "s", "u":
		if t.body != "" { // with numbers it sets margins
			return false
		} else if t.name == "s" {
			s.saveCursor()
		} else {
			s.restoreCursor()
		}
	case "b":
		for i := 0; i < min(count, s.columns) && s.last != ""; i++ {
			s.print(s.last)
		}
		return false
	default:
		return false
	}
	return true
}

// lineAt returns the line so far below the cursor. A margin on the way stops it.
func (s *Screen) lineAt(distance int) int {
	y := s.y + distance
	if s.y >= s.top {
		y = max(y, s.top)
	}
	if s.y < s.end {
		y = min(y, s.end-1)
	}
	return y
}

// deleteLines inserts them if count is negative.
func (s *Screen) deleteLines(count int) {
	if s.top <= s.y && s.y < s.end {
		s.scroll(s.y, s.end, count, s.blank())
		s.x = 0
	}
}

// erase refuses the part 3, which is the user's scrollback.
func (s *Screen) erase(part int, wholeScreen bool) (passes bool) {
	const after, before, all = 0, 1, 2
	if part > all {
		return false
	}
	l := &s.lines[s.y]
	if part != after {
		l.fill(0, min(s.x+1, s.columns), s.blank())
		if wholeScreen {
			s.clear(0, s.y, s.blank())
		}
	}
	if part != before {
		l.fill(s.x, s.columns, s.blank())
		if l.wraps = false; wholeScreen {
			s.clear(s.y+1, len(s.lines), s.blank())
		}
	}
	if part == all {
		l.fill(0, s.columns, s.blank()) // which drops the cells, if they are blank
	}
	return true
}

func isHarmlessQuestion(t token) bool {
	switch t.name {
	case "c", ">c", ">q", "?u": // what terminal it is, and its keyboard flags
		return t.body == "" || t.body == "0"
	case "n", "?n": // its status, the cursor's place and the colour scheme
		return slices.Contains([]string{"5", "6", "996"}, t.body)
	case "t": // its size
		return slices.Contains([]string{"14", "16", "18"}, t.body)
	case "?m":
		return t.body == "4"
	case "?$p":
		return slices.Contains(privateModes[:], t.numbers()[0])
	default:
		return false
	}
}

const endOfLink = "\x1b]8;;\x1b\\"

func (s *Screen) system(body string) {
	code, text, _ := strings.Cut(body, ";")
	switch code {
	case "0", "2":
		const longestTitle = 200
		runes := []rune(printable(text))
		s.title = string(runes[:min(len(runes), longestTitle)])
		s.writeTitle()
	case "4", "10", "11", "12": // colours may be asked for, and not set
		if index, asks := strings.CutSuffix(text, "?"); asks && (code == "4" && isIndex(index) || code != "4" && index == "") {
			s.write("\x1b]" + body + "\x1b\\")
		}
	case "8":
		// A click on another kind of link would open a file or a program of the user's.
		_, target, _ := strings.Cut(text, ";")
		if (strings.HasPrefix(target, "https://") || strings.HasPrefix(target, "http://")) && printable(target) == target {
			s.inLink = true
			s.write("\x1b]8;;" + target + "\x1b\\")
		} else {
			s.endLink()
		}
	}
}

// isIndex takes a number with the semicolon after it.
func isIndex(text string) bool {
	return len(text) > 1 && strings.TrimLeft(text, "0123456789") == ";"
}

func (s *Screen) endLink() {
	if s.inLink {
		s.inLink = false
		s.write(endOfLink)
	}
}

func (s *Screen) writeTitle() {
	s.write("\x1b]2;" + strings.TrimSpace(printable(s.Label)+" "+s.title) + "\a")
}

func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) || unicode.Is(unicode.Bidi_Control, r) {
			return -1
		}
		return r
	}, text)
}
