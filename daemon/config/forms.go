package config

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// These ceilings leave room to add to a value, or double it, in an int64.
const (
	maxCount    = math.MaxInt64 / 2
	maxDuration = 100 * 365 * 24 * time.Hour
)

// word returns a value in which neither case nor surrounding space matters.
func (in input) word() string { return strings.ToLower(strings.TrimSpace(in.text)) }

func boolean() form[bool] {
	return form[bool]{"true|false", func(in input) (bool, error) {
		switch in.word() {
		case "true", "1":
			return true, nil
		case "false", "0":
			return false, nil
		default:
			return false, errors.New("must be true or false")
		}
	}, strconv.FormatBool}
}

func number[T uint32 | uint64](least, most T) form[T] {
	return form[T]{"N", func(in input) (T, error) {
		n, err := strconv.ParseUint(in.word(), 10, 64)
		if err != nil || n < uint64(least) || n > uint64(most) {
			return 0, fmt.Errorf("must be a whole number from %d to %d, in digits alone", least, most)
		}
		return T(n), nil
	}, func(n T) string { return strconv.FormatUint(uint64(n), 10) }}
}

func milliseconds(least, most time.Duration) form[time.Duration] {
	count := number(uint64(least.Milliseconds()), uint64(most.Milliseconds()))
	return form[time.Duration]{"MS", func(in input) (time.Duration, error) {
		n, err := count.parse(in)
		return time.Duration(n) * time.Millisecond, err
	}, func(d time.Duration) string {
		if d == 0 {
			return ""
		}
		return strconv.FormatInt(d.Milliseconds(), 10)
	}}
}

func moment() form[time.Time] {
	return form[time.Time]{placeholder: "TIME", parse: func(in input) (time.Time, error) {
		at, err := time.Parse(time.RFC3339, strings.ToUpper(in.word()))
		if err != nil || at.IsZero() {
			return time.Time{}, errors.New("must be a time with its zone, such as 2030-01-31T18:00:00Z")
		}
		return at, nil
	}}
}

// named is a closed set, in which each name stands for the value at its index.
func named[T comparable](names []string, values ...T) form[T] {
	return form[T]{strings.Join(names, "|"), func(in input) (value T, err error) {
		if i := slices.Index(names, in.word()); i >= 0 {
			return values[i], nil
		}
		return value, fmt.Errorf("must be one of %s; the nearest is %s", strings.Join(names, ", "), nearest(in.word(), names))
	}, func(value T) string {
		if i := slices.Index(values, value); i >= 0 {
			return names[i]
		}
		return ""
	}}
}

func choice(names ...string) form[string] { return named(names, names...) }

func text(placeholder string, check func(string) error) form[string] {
	return form[string]{placeholder: placeholder, parse: func(in input) (string, error) {
		if in.kind != 0 && in.kind != '"' {
			return "", errors.New("must be a string")
		}
		return in.text, check(in.text)
	}}
}

// source is the form of a setting that supplies a whole layer, such as --config. It is read before any layer is applied.
func source(placeholder string) form[string] { return text(placeholder, checkCString) }

// presence is the form of an object whose keys have rows of their own. Even an empty one is true.
func presence() form[bool] {
	return form[bool]{placeholder: "{…}", parse: func(input) (bool, error) { return true, nil }}
}

func label(maxCharacters int) form[string] {
	return text("TEXT", func(s string) error {
		if utf8.RuneCountInString(s) > maxCharacters {
			return fmt.Errorf("must have at most %d characters", maxCharacters)
		}
		return checkPrintable(s)
	})
}

func address() form[string] {
	f := text("IP:PORT", func(s string) error {
		if _, err := netip.ParseAddrPort(s); err != nil {
			return errors.New("must be a numeric address and a port, such as 127.0.0.1:8080")
		}
		return nil
	})
	f.format = func(s string) string { return s }
	return f
}

const pathPlaceholder = "PATH"

func absolutePath() form[string] {
	raw := text(pathPlaceholder, checkPath)
	return form[string]{placeholder: raw.placeholder, parse: func(in input) (string, error) {
		path, err := raw.parse(in)
		return filepath.Clean(path), err
	}}
}

// optionalPath may be empty, so that a variable can undo an image's own.
func optionalPath() form[string] {
	path := absolutePath()
	return form[string]{placeholder: path.placeholder, parse: func(in input) (string, error) {
		if in.text == "" {
			return "", nil
		}
		return path.parse(in)
	}}
}

func list[T any](item form[T]) form[[]T] {
	return form[[]T]{placeholder: "[" + item.placeholder + ", …]", parse: func(in input) ([]T, error) {
		inputs, err := in.items()
		if err != nil {
			return nil, err
		}
		var values []T
		for i, in := range inputs {
			value, err := item.parse(in)
			if err != nil {
				return nil, fmt.Errorf("item %d: %w", i+1, err)
			}
			values = append(values, value)
		}
		return values, nil
	}}
}

// words are a JSON list, or in a variable are separated by commas or spaces.
func words[T any](item form[T]) form[[]T] {
	return form[[]T]{placeholder: item.placeholder + ",…", parse: func(in input) (values []T, err error) {
		if in.kind == '[' {
			return list(item).parse(in)
		}
		for i, word := range strings.Fields(strings.ReplaceAll(in.text, ",", " ")) {
			value, err := item.parse(input{text: word})
			if err != nil {
				return nil, fmt.Errorf("item %d: %w", i+1, err)
			}
			values = append(values, value)
		}
		return values, nil
	}}
}

// object maps names of the user's choice to strings.
func object(check func(name, value string) error) form[map[string]string] {
	return form[map[string]string]{placeholder: "{…}", parse: func(in input) (map[string]string, error) {
		members, err := in.members()
		if err != nil {
			return nil, err
		}
		values := make(map[string]string, len(members))
		for _, m := range members {
			value := text("", func(value string) error { return check(m.name, value) })
			if values[m.name], err = value.parse(m.value); err != nil {
				return nil, fmt.Errorf("%s: %w", quoteName(m.name), err)
			}
		}
		return values, nil
	}}
}

func checkCString(s string) error {
	if strings.ContainsRune(s, 0) {
		return errors.New("must have no NUL")
	}
	return nil
}

func checkPrintable(s string) error {
	if !utf8.ValidString(s) || strings.ContainsFunc(s, unicode.IsControl) {
		return errors.New("must be UTF-8 with no control character, such as a line break")
	}
	return nil
}

func checkPath(s string) error {
	if !filepath.IsAbs(s) {
		return errors.New("must be an absolute path; ~ and variables are not expanded")
	}
	return checkPrintable(s)
}

func checkDeviceID(s string) error {
	if s == "" || len(s) > 256 || strings.TrimSpace(s) != s {
		return errors.New("must have 1 to 256 bytes and no space at either end")
	}
	return checkPrintable(s)
}

func checkFilesystem(name, path string) error {
	if len(name) > 64 || !isIdentifier(name, "_-") {
		return errors.New("the name must have 1 to 64 letters, digits, _ or -")
	}
	return checkPath(path)
}

// isIdentifier reports whether s is one or more ASCII letters, digits and marks.
func isIdentifier(s, marks string) bool {
	return s != "" && !strings.ContainsFunc(s, func(r rune) bool {
		return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune(marks, r)
	})
}
