package box

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxNameLength   = 64
	containerPrefix = "a13n-sandbox-"
)

// CheckName says why a sandbox or a checkpoint cannot have that name, if so.
func CheckName(name string) error {
	switch {
	case name == "" || utf8.RuneCountInString(name) > maxNameLength:
		return fmt.Errorf("a name must have 1 to %d characters", maxNameLength)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return fmt.Errorf("the name %q has a character that cannot be printed", name)
	case strings.ContainsAny(name, ":/"):
		return fmt.Errorf("the name %q has a colon or a slash, which cp would take for part of a path", name)
	default:
		return nil
	}
}

func containerName(sandbox string) string { return containerPrefix + engineName(sandbox) }

// engineName spells any name in the few characters that an engine takes. The hash keeps different names apart.
func engineName(name string) string {
	hash := sha256.Sum256([]byte(name))
	return fmt.Sprintf("%s-%x", slug(name), hash[:6])
}

// slug is what is left of a name as a host name.
func slug(name string) string {
	const longest = 40
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	if len(words) == 0 {
		return "sandbox"
	}
	joined := strings.Join(words, "-")
	return strings.TrimSuffix(joined[:min(len(joined), longest)], "-")
}
