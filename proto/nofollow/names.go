package nofollow

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// CheckWindowsName says why Windows cannot hold a file of this name, if so. It gives the same answer on every system.
func CheckWindowsName(name string) error {
	if i := strings.IndexFunc(name, isForbidden); i >= 0 {
		return fmt.Errorf("no name on Windows has %q in it", name[i:i+1])
	}
	switch {
	case !utf8.ValidString(name):
		return errors.New("every name on Windows is Unicode")
	case strings.HasSuffix(name, "."), strings.HasSuffix(name, " "):
		return errors.New("no name on Windows ends in a dot or a space")
	case isDevice(name):
		return errors.New("the name is that of a device on Windows")
	default:
		return nil
	}
}

func isForbidden(r rune) bool {
	switch r {
	case '<', '>', ':', '"', '/', '\\', '|', '?', '*':
		return true
	default:
		return r < ' '
	}
}

// isDevice goes by Windows 10, for which NUL.txt is a device too.
func isDevice(name string) bool {
	stem, _, _ := strings.Cut(name, ".")
	if stem = strings.TrimRight(stem, " "); len(stem) < len("NUL") || len(stem) > len("CONOUT$") {
		return false
	}
	is := func(text string, names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return len(text) == len(name) && strings.EqualFold(text, name) })
	}
	return is(stem, "CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$") ||
		is(stem[:3], "COM", "LPT") && is(stem[3:], "1", "2", "3", "4", "5", "6", "7", "8", "9", "¹", "²", "³")
}
