package policy

import (
	"errors"
	"net/url"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"
)

const (
	maxRulePath = 1024
	// maxRequestPath bounds the work of matching.
	maxRequestPath = 8 << 10

	anySegments = "**"
	everyPath   = "/" + anySegments
)

// A path is a parsed URL path on whose meaning servers can differ in only two ways: whether an encoded slash or colon counts
// as that character, and whether an empty segment counts. readings has its segments under each of the four combinations.
type path struct {
	// escaped is how it is to be sent.
	escaped  string
	readings [4][]string
}

// parsePath takes an escaped path that starts with a slash. It resolves dot segments and leading slashes, so
// that no server has to, and refuses the other spellings that some server would take for another path.
func parsePath(escaped string) (path, error) {
	if len(escaped) > maxRequestPath {
		return path{}, errors.New("is longer than 8 KiB")
	}
	segments := resolveDots(strings.Split(escaped[1:], "/"))
	var whole, split []string
	for i, segment := range segments {
		text, err := url.PathUnescape(segment)
		if err != nil {
			return path{}, errors.New("has a % that encodes nothing")
		}
		if err := checkSegment(text); err != nil {
			return path{}, err
		}
		segments[i] = normalizeEscapes(segment)
		pieces := strings.Split(text, "/")
		split = append(split, pieces...)
		if isScopedPackage(pieces) {
			whole = append(whole, pieces...)
		} else {
			// This cannot fail where the first decoding did not.
			text, _ = url.PathUnescape(strings.ReplaceAll(segments[i], "%3A", "%253A"))
			whole = append(whole, text)
		}
	}
	return path{"/" + strings.Join(segments, "/"), [...][]string{whole, split, withoutEmpty(whole), withoutEmpty(split)}}, nil
}

// resolveDots also drops empty segments at the start, where a URL parser would look for a host.
func resolveDots(segments []string) (resolved []string) {
	for i, segment := range segments {
		if segment == ".." {
			resolved = resolved[:max(0, len(resolved)-1)]
		}
		isDots := segment == "." || segment == ".."
		switch last := i == len(segments)-1; {
		case isDots && last:
			resolved = append(resolved, "")
		case !isDots && (segment != "" || len(resolved) > 0 || last):
			resolved = append(resolved, segment)
		}
	}
	return resolved
}

// checkSegment takes a segment that has been decoded once.
func checkSegment(text string) error {
	if !utf8.ValidString(text) {
		return errors.New("is not UTF-8")
	}
	// Some servers turn a character into the ASCII that it looks like.
	folded := norm.NFKC.String(text)
	switch {
	case strings.ContainsFunc(folded, unicode.IsControl):
		return errors.New("has a control character")
	case strings.ContainsAny(folded, `\;?#`):
		return errors.New(`has one of \ ; ? and #`)
	case strings.Count(folded, "/") != strings.Count(text, "/") || strings.ContainsAny(folded, "\u2044\u2215\u2216"):
		return errors.New("has a character that looks like a slash")
	case hasEscape(folded):
		return errors.New("is encoded twice")
	}
	for piece := range strings.SplitSeq(folded, "/") {
		if text != "" && strings.Trim(piece, ". ") == "" {
			return errors.New("has a dot segment or an empty one in disguise")
		}
	}
	return nil
}

// hasEscape counts the %uXXXX of some servers too.
func hasEscape(text string) bool {
	for _, after := range strings.Split(text, "%")[1:] {
		if after = strings.TrimLeft(after, "uU"); len(after) >= 2 && strings.Trim(after[:2], "0123456789abcdefABCDEF") == "" {
			return true
		}
	}
	return false
}

// normalizeEscapes decodes the characters that never need encoding, and spells the colon's escape one way. Its escapes are valid.
func normalizeEscapes(segment string) string {
	parts := strings.Split(segment, "%")
	for i, part := range parts[1:] {
		switch char, _ := url.PathUnescape("%" + part[:2]); {
		case isWord(rune(char[0])) || strings.ContainsAny(char, "-.~"):
			parts[i+1] = char + part[2:]
		case char == ":":
			parts[i+1] = "%3A" + part[2:]
		default:
			parts[i+1] = "%" + part
		}
	}
	return strings.Join(parts, "")
}

// isScopedPackage reports whether a segment was npm's @scope%2fname, which registries take for @scope/name.
func isScopedPackage(pieces []string) bool {
	return len(pieces) == 2 && strings.HasPrefix(pieces[0], "@")
}

// withoutEmpty drops the empty segments except a last one, which stands for a final slash.
func withoutEmpty(segments []string) []string {
	last := len(segments) - 1
	return append(slices.DeleteFunc(slices.Clone(segments[:last]), func(segment string) bool { return segment == "" }), segments[last])
}

// A pathPattern is a path whose segments may have wildcards.
type pathPattern struct {
	text string
	path
}

func parsePathPattern(text string) (pathPattern, error) {
	segments := strings.Split(text, "/")
	switch {
	case !strings.HasPrefix(text, "/") || len(text) > maxRulePath:
		return pathPattern{}, errors.New("must start with a slash, and have at most 1,024 bytes")
	case strings.Contains(text, "?"):
		return pathPattern{}, errors.New("has a query, which rules do not look at")
	case strings.HasPrefix(text, "//") || slices.Contains(segments, ".") || slices.Contains(segments, ".."):
		return pathPattern{}, errors.New("has a dot segment, or starts with two slashes")
	case strings.Contains(strings.ToLower(text), "%2a"):
		return pathPattern{}, errors.New("has an encoded *")
	case slices.ContainsFunc(segments, func(s string) bool { return s != anySegments && strings.Contains(s, anySegments) }):
		return pathPattern{}, errors.New("has a ** that is not a whole segment")
	}
	parsed, err := parsePath(text)
	return pathPattern{text, parsed}, err
}

// matches reports whether p matches every reading of requested.
func (p pathPattern) matches(requested path) bool {
	for i, wanted := range p.readings {
		given := requested.readings[i]
		if !matchSequence(len(wanted), len(given),
			func(w int) bool { return wanted[w] == anySegments },
			func(w, g int) bool { return matchSegment(wanted[w], given[g]) }) {
			return false
		}
	}
	return true
}

func matchSegment(wanted, given string) bool {
	if given == "" {
		return wanted == "" // To many servers /items/ is /items, and not one of /items/*.
	}
	return matchSequence(len(wanted), len(given), func(w int) bool { return wanted[w] == '*' }, func(w, g int) bool { return wanted[w] == given[g] })
}

// matchSequence matches given elements against wanted ones, of which a wildcard stands for any number.
// Only the latest wildcard is ever tried again, so it takes at most the product of the lengths in steps.
func matchSequence(wanted, given int, isWildcard func(w int) bool, matches func(w, g int) bool) bool {
	w, afterWildcard, wildcardEnd := 0, -1, 0
	for g := 0; g < given; {
		switch {
		case w < wanted && isWildcard(w):
			w++
			afterWildcard, wildcardEnd = w, g
		case w < wanted && matches(w, g):
			w, g = w+1, g+1
		case afterWildcard >= 0:
			wildcardEnd++
			w, g = afterWildcard, wildcardEnd
		default:
			return false
		}
	}
	for w < wanted && isWildcard(w) {
		w++
	}
	return w == wanted
}
