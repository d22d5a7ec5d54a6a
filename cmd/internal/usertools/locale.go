package usertools

import (
	"context"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
)

// fallbackLocale is part of every current C library.
const fallbackLocale = "C.UTF-8"

// Locale returns the user's locale and time zone. A locale that is not installed would silently be ASCII, and so would none.
func Locale(ctx context.Context) map[string]string {
	variables := map[string]string{"LANG": fallbackLocale}
	installed := sync.OnceValues(func() ([]byte, error) {
		// Not by PATH, in which a project may have a folder.
		return exec.CommandContext(ctx, "/usr/bin/locale", "-a").Output()
	})
	for _, entry := range os.Environ() {
		switch name, value, _ := strings.Cut(entry, "="); {
		case value == "":
		case name == "LANGUAGE", name == "TZ":
			variables[name] = value
		case !slices.Contains(localeNames, name):
		case slices.Contains([]string{"C", "POSIX", "C.utf8"}, normalLocale(value)):
			variables[name] = value
		default:
			// A C library without that program, such as musl, takes any name.
			if list, err := installed(); err == nil && !slices.Contains(strings.Fields(string(list)), normalLocale(value)) {
				value = fallbackLocale
			}
			variables[name] = value
		}
	}
	return variables
}

// localeNames are not all that start with LC_: ssh passes those on, so people put other things in them.
var localeNames = []string{
	"LANG", "LC_ALL", "LC_ADDRESS", "LC_COLLATE", "LC_CTYPE", "LC_IDENTIFICATION", "LC_MEASUREMENT", "LC_MESSAGES",
	"LC_MONETARY", "LC_NAME", "LC_NUMERIC", "LC_PAPER", "LC_TELEPHONE", "LC_TIME",
}

// normalLocale spells a name as `locale -a` does: en_US.UTF-8 is en_US.utf8.
func normalLocale(name string) string {
	language, rest, hasCodeset := strings.Cut(name, ".")
	if !hasCodeset {
		return name
	}
	codeset, _, _ := strings.Cut(rest, "@")
	return language + "." + strings.ToLower(strings.ReplaceAll(codeset, "-", "")) + rest[len(codeset):]
}
