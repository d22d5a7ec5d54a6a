package screen

import (
	"strconv"
	"strings"
)

// A pen is how characters are drawn. Each part has the numbers that select it, or is empty.
type pen [penParts]string

const (
	bold = iota
	faint
	italic
	underline
	blink
	inverse
	hidden
	struck
	overline
	foreground
	background
	underlineColour
	penParts
)

// apply takes the numbers of a command that selects graphic rendition.
func (p *pen) apply(numbers string) {
	for fields := strings.Split(numbers, ";"); len(fields) > 0; {
		first, _, hasParts := strings.Cut(fields[0], ":")
		code, _ := strconv.Atoi(first)
		count := 1
		if (code == 38 || code == 48 || code == 58) && !hasParts && len(fields) > 1 {
			if count = 3; fields[1] == "2" {
				count = 5
			}
		}
		if count > len(fields) {
			return
		}
		if text := strings.Join(fields[:count], ";"); len(text) <= len("38:2:0:255:255:255") {
			p.set(code, text)
		}
		fields = fields[count:]
	}
}

func (p *pen) set(code int, text string) {
	switch {
	case code == 0:
		*p = pen{}
	case code <= 5:
		p[bold+code-1] = text
	case 7 <= code && code <= 9:
		p[inverse+code-7] = text
	case code == 21:
		p[underline] = text
	case code == 22:
		p[bold], p[faint] = "", ""
	case 23 <= code && code <= 25:
		p[italic+code-23] = ""
	case 27 <= code && code <= 29:
		p[inverse+code-27] = ""
	case 30 <= code && code <= 38, 90 <= code && code <= 97:
		p[foreground] = text
	case code == 39:
		p[foreground] = ""
	case 40 <= code && code <= 48, 100 <= code && code <= 107:
		p[background] = text
	case code == 49:
		p[background] = ""
	case code == 53:
		p[overline] = text
	case code == 55:
		p[overline] = ""
	case code == 58:
		p[underlineColour] = text
	case code == 59:
		p[underlineColour] = ""
	}
}

// A style is a pen as the numbers that select it after a reset, each behind a semicolon.
type style string

func (p *pen) style() (s style) {
	for _, part := range p {
		if part != "" {
			s += style(";" + part)
		}
	}
	return s
}

func (s style) sequence() string { return "\x1b[0" + string(s) + "m" }
