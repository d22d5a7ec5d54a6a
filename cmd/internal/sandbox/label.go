package sandbox

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"a13n-sandbox/cmd/internal/quote"
)

const (
	// maxStepLabelBytes are kept of a command.
	maxStepLabelBytes = 1024
	// shortestSecret keeps a value such as "true" from being taken for one.
	shortestSecret = 8
)

// CommandLabel words a command for [Connection.BeginStep].
func CommandLabel(argv ...string) string { return quote.Words(argv...) }

// safeLabel is shown to whoever reads the log, an agent included. The user's shell may have put a secret in it.
func (s Spec) safeLabel(label string) string {
	names := s.secretNames()
	// The longest first, since one may contain another.
	for _, value := range slices.SortedFunc(maps.Keys(names), func(a, b string) int { return cmp.Compare(len(b), len(a)) }) {
		quoted := strconv.Quote(value)
		label = strings.NewReplacer(value, "$"+names[value], quoted[1:len(quoted)-1], "$"+names[value]).Replace(label)
	}
	if label = withoutLogins(label); len(label) > maxStepLabelBytes {
		label = label[:maxStepLabelBytes] + "…"
	}
	return strings.ToValidUTF8(label, "")
}

// secretNames has, by its value, the name of each of the sandbox's secrets, and of each variable that is named like one.
func (s Spec) secretNames() map[string]string {
	names := map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		named := func(word string) bool { return strings.Contains(strings.ToUpper(name), word) }
		if len(value) >= shortestSecret && value[0] != '/' && slices.ContainsFunc([]string{"KEY", "TOKEN", "SECRET", "PASS", "CREDENTIAL", "AUTH"}, named) {
			names[value] = name
		}
	}
	for _, secret := range s.Secrets {
		if info, err := os.Stat(os.Getenv(secret.Name + "_FILE")); err == nil && !info.Mode().IsRegular() {
			continue // a pipe is read only once
		}
		if read, err := readSecrets(secret); err == nil {
			names[read[0].GetValue()] = secret.Name
		}
	}
	return names
}

// withoutLogins takes the user and password out of each URL in text.
func withoutLogins(text string) string {
	parts := strings.Split(text, "://")
	for i, part := range parts[1:] {
		authority := part[:strings.IndexAny(part+" ", "/ \t\n")]
		if at := strings.LastIndexByte(authority, '@'); at >= 0 {
			parts[i+1] = "…" + part[at:]
		}
	}
	return strings.Join(parts, "://")
}
