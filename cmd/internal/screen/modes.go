package screen

import (
	"fmt"
	"slices"
)

// Private modes that are told apart.
const (
	autoWrap       = 7
	visibleCursor  = 25
	bracketedPaste = 2004
)

// privateModes are those that a program may set: for cursor keys, wrapping, the cursor, the keypad, the mouse, focus,
// pasting, synchronized updates, graphemes, and news of the colour scheme and the size. Under each, what the terminal
// sends can still be told from a key.
var privateModes = [...]int{1, autoWrap, 12, visibleCursor, 66, 9, 1000, 1002, 1003, 1004, 1006, 1007, 1015, 1016, bracketedPaste, 2026, 2027, 2031, 2048}

// The zero modes are those of a terminal at a shell's command.
type modes struct {
	// flipped has each of the privateModes that differs from its default.
	flipped [len(privateModes)]bool
	inserts bool
	keypad  bool
	// otherKeys is the level of xterm's modifyOtherKeys, and keyboard has the flags of the kitty keyboard protocol.
	otherKeys, keyboard int
	cursorShape         int
}

func isOnByDefault(mode int) bool { return mode == autoWrap || mode == visibleCursor }

func (m *modes) has(mode int) bool {
	return m.flipped[slices.Index(privateModes[:], mode)] != isOnByDefault(mode)
}

// set passes over a mode that is none of the privateModes.
func (m *modes) set(mode int, on bool) {
	if i := slices.Index(privateModes[:], mode); i >= 0 {
		m.flipped[i] = on != isOnByDefault(mode)
	}
}

func choose(condition bool, yes, no string) string {
	if condition {
		return yes
	}
	return no
}

// appendChange appends what takes a terminal from m to next. The terminal's stack of keyboard flags gets at
// most one entry, so that a program cannot pop the user's own.
func (m *modes) appendChange(out []byte, next modes) []byte {
	// Off before on: to turn off one way of reporting the mouse turns off all.
	for _, on := range []bool{false, true} {
		for i, mode := range privateModes {
			if m.flipped[i] != next.flipped[i] && next.has(mode) == on {
				out = fmt.Appendf(out, "\x1b[?%d%s", mode, choose(on, "h", "l"))
			}
		}
	}
	if m.inserts != next.inserts {
		out = append(out, choose(next.inserts, "\x1b[4h", "\x1b[4l")...)
	}
	if m.keypad != next.keypad {
		out = append(out, choose(next.keypad, "\x1b=", "\x1b>")...)
	}
	if m.otherKeys != next.otherKeys {
		out = append(out, choose(next.otherKeys == 0, "\x1b[>4m", fmt.Sprintf("\x1b[>4;%dm", next.otherKeys))...)
	}
	if m.keyboard != next.keyboard {
		out = append(out, choose(m.keyboard == 0, "", "\x1b[<u")+choose(next.keyboard == 0, "", fmt.Sprintf("\x1b[>%du", next.keyboard))...)
	}
	if m.cursorShape != next.cursorShape {
		out = fmt.Appendf(out, "\x1b[%d q", next.cursorShape)
	}
	return out
}
