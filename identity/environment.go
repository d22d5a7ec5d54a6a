package identity

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"
)

// An Environment is a command's variables, by name.
type Environment map[string]string

// ParseEnvironment reads NAME=value entries. The first of a name wins, as in getenv.
func ParseEnvironment(entries []string) Environment {
	env := make(Environment, len(entries))
	for _, entry := range slices.Backward(entries) {
		if name, value, ok := strings.Cut(entry, "="); ok {
			env[name] = value
		}
	}
	return env
}

// Inherit returns what commands get of the daemon's own environment. account
// is nil when they run as the daemon does.
func Inherit(daemon []string, account *Account) Environment {
	env := ParseEnvironment(daemon)
	maps.DeleteFunc(env, func(name, value string) bool {
		// An exporter's headers carry the daemon's own credentials.
		return !ValidName(name) || ReservedName(name) || strings.HasPrefix(name, "OTEL_EXPORTER_") || !utf8.ValidString(value)
	})
	if account != nil {
		env.SetAccount(account)
	}
	return env
}

// SetAccount sets the variables that a login would.
func (env Environment) SetAccount(account *Account) {
	env["HOME"], env["SHELL"] = account.Home, cmp.Or(account.Shell, "/bin/sh")
	for _, name := range []string{"USER", "LOGNAME"} {
		if env[name] = account.Name; account.Name == "" {
			delete(env, name)
		}
	}
}

// Entries returns the variables as NAME=value, sorted.
func (env Environment) Entries() []string {
	entries := make([]string, 0, len(env))
	for name, value := range env {
		entries = append(entries, name+"="+value)
	}
	slices.Sort(entries)
	return entries
}

// ValidName reports whether an environment can hold a variable of this name. A shell may be unable to set it.
func ValidName(name string) bool {
	return name != "" && !strings.ContainsAny(name, "=\x00") && utf8.ValidString(name)
}

// ReservedName reports whether a variable is the daemon's, and so never a command's.
func ReservedName(name string) bool {
	name = strings.ToUpper(name)
	return strings.HasPrefix(name, "A13N_ENVD_") || strings.HasPrefix(name, "EIP_")
}
