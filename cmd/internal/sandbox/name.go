package sandbox

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxNameLength = 64
	// oncePrefix has a colon, so no sandbox that lasts can have it.
	oncePrefix = "do:"
)

// CheckName says why a sandbox or a checkpoint cannot have that name, if so.
func CheckName(name string) error {
	switch {
	case name == "" || utf8.RuneCountInString(name) > maxNameLength:
		return fmt.Errorf("a name must have 1 to %d characters", maxNameLength)
	case !isPrintable(name):
		return fmt.Errorf("the name %q has a character that cannot be printed", name)
	case strings.ContainsAny(name, ":/"):
		return fmt.Errorf("the name %q has a colon or a slash, which cp would take for part of a path", name)
	default:
		return nil
	}
}

func isPrintable(text string) bool {
	return utf8.ValidString(text) && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

// OnceName returns a new name for a sandbox that lasts for one command.
func OnceName() string { return oncePrefix + RandomWord() }

// IsOnce reports whether r lasts for one command, and so should end if this process does.
func (r Record) IsOnce() bool { return strings.HasPrefix(r.Name, oncePrefix) }

// RandomWord returns 16 letters and digits.
func RandomWord() string { return strings.ToLower(rand.Text()[:16]) }

// SafeName spells any name in characters that an engine and a file system take. The hash keeps different names apart.
func SafeName(name string) string {
	hash := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s-%x", HostName(name), hash[:6])
}

// HostName is what is left of a name as a host name.
func HostName(name string) string {
	const longest = 40
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	if len(words) == 0 {
		return "sandbox"
	}
	joined := strings.Join(words, "-")
	return strings.TrimSuffix(joined[:min(len(joined), longest)], "-")
}
