package glob

import "strings"

// ParseGit parses the pattern of a .gitignore rule, without its leading ! and
// trailing /. It reports false for one that can match nothing.
func ParseGit(text string) (Pattern, bool) {
	p := Pattern{anchored: strings.Contains(text, "/"), bytewise: true}
	text = strings.TrimPrefix(text, "/")
	tokens := make([]token, 0, len(text))
	for text != "" {
		next, ok := token(0), true
		switch text[0] {
		case '*':
			next, text = star, text[1:]
		case '?':
			next, text = anyChar, text[1:]
		case '[':
			var c class
			c, text, ok = parseGitClass(text[1:])
			next = p.addClass(c)
		default:
			var char rune
			char, text, ok = cutEscaped(text)
			next = token(char)
		}
		if !ok {
			return Pattern{}, false
		}
		tokens = append(tokens, next)
	}
	p.setTokens(tokens)
	return p, len(tokens) > 0
}

// cutEscaped cuts the first byte, which a backslash may quote, off text.
func cutEscaped(text string) (char rune, rest string, ok bool) {
	if text = strings.TrimPrefix(text, `\`); text == "" {
		return 0, "", false
	}
	return rune(text[0]), text[1:], true
}

// parseGitClass parses what follows a [, and returns what follows the class.
func parseGitClass(text string) (c class, rest string, ok bool) {
	if text != "" && (text[0] == '!' || text[0] == '^') {
		c.negated, text = true, text[1:]
	}
	for text != "" {
		if text[0] == ']' && len(c.spans) > 0 {
			return c, text[1:], true
		}
		if name, rest, found := cutClassName(text); found {
			bounds := namedClass(name)
			if bounds == "" {
				return c, "", false
			}
			for text = rest; bounds != ""; bounds = bounds[2:] {
				c.spans = append(c.spans, span{rune(bounds[0]), rune(bounds[1])})
			}
			continue
		}
		var s span
		s.low, text, ok = cutEscaped(text)
		if len(text) > 1 && text[0] == '-' && text[1] != ']' {
			s.high, text, ok = cutEscaped(text[1:])
		}
		if !ok {
			break
		}
		s.high = max(s.low, s.high) // a backward range still has its first character
		c.spans = append(c.spans, s)
	}
	return c, "", false
}

// cutClassName cuts a leading [:name:] off text.
func cutClassName(text string) (name, rest string, found bool) {
	if text, found = strings.CutPrefix(text, "[:"); !found {
		return "", "", false
	}
	// The bound keeps a rule that is full of "[:" from taking quadratic time.
	end := strings.IndexByte(text[:min(len(text), 256)], ']')
	if end < 1 || text[end-1] != ':' {
		return "", "", false
	}
	return text[:end-1], text[end+1:], true
}

// namedClass returns a POSIX class as pairs of bounds, or "" if there is no such class.
func namedClass(name string) string {
	switch name {
	case "alnum":
		return "09AZaz"
	case "alpha":
		return "AZaz"
	case "blank":
		return "\t\t  "
	case "cntrl":
		return "\x00\x1f\x7f\x7f"
	case "digit":
		return "09"
	case "graph":
		return "!~"
	case "lower":
		return "az"
	case "print":
		return " ~"
	case "punct":
		return "!/:@[`{~"
	case "space":
		return "\t\n\r\r  "
	case "upper":
		return "AZ"
	case "xdigit":
		return "09AFaf"
	default:
		return ""
	}
}
