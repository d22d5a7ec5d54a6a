package trail

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Filter keeps the records that pass all its fields. A list passes what any item does, or anything if it is empty.
type Filter struct {
	// Sessions are IDs or their beginnings, with or without "session-".
	Sessions []string
	// Actions and Principals are patterns, in which * stands for any text.
	Actions, Principals []string
	Results             []string
	// Outcomes are first words.
	Outcomes []string
	Since    time.Time
}

// Check refuses a Filter that is misspelt, and so would quietly keep nothing.
func (f *Filter) Check() error {
	for _, pattern := range slices.Concat(f.Actions, f.Principals) {
		if _, err := path.Match(pattern, ""); err != nil {
			return fmt.Errorf("%q is a malformed pattern", pattern)
		}
	}
	if err := checkWords("result", f.Results, "allowed", "approved", "denied", "undecided"); err != nil {
		return err
	}
	return checkWords("outcome", f.Outcomes, "succeeded", "failed", "contained", "refused", "replayed", "passed")
}

func checkWords(field string, given []string, known ...string) error {
	for _, word := range given {
		if !slices.Contains(known, word) {
			return fmt.Errorf("no %s is called %q: choose from %s", field, word, strings.Join(known, ", "))
		}
	}
	return nil
}

// Keeps reports whether r passes.
func (f *Filter) Keeps(r Record) bool {
	outcome, _, _ := strings.Cut(r.Outcome, ":")
	equals := func(wanted, value string) bool { return wanted == value }
	matches := func(pattern, value string) bool {
		matched, _ := path.Match(pattern, value)
		return matched
	}
	begins := func(start, id string) bool {
		return strings.HasPrefix(id, start) || strings.HasPrefix(id, sessionPrefix+start)
	}
	return !r.Time.Before(f.Since) && passes(f.Sessions, begins, r.Session) &&
		passes(f.Actions, matches, r.Action) && passes(f.Principals, matches, r.Principal) &&
		passes(f.Results, equals, r.Result) && passes(f.Outcomes, equals, outcome)
}

func passes(wanted []string, fits func(wanted, value string) bool, value string) bool {
	return len(wanted) == 0 || slices.ContainsFunc(wanted, func(w string) bool { return fits(w, value) })
}

// ParseSince reads an age, or a time. One without a zone is in UTC, as the log is.
func ParseSince(text string, now time.Time) (time.Time, error) {
	if age, err := time.ParseDuration(text); err == nil && age >= 0 {
		return now.Add(-age), nil
	}
	if count, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(count, 10, 16); err == nil {
			return now.UTC().AddDate(0, 0, -int(days)), nil
		}
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", time.DateTime, "2006-01-02 15:04", time.DateOnly} {
		if since, err := time.Parse(layout, text); err == nil {
			return since, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is neither an age, such as 90m or 7d, nor a time, such as 2026-01-31 or 2026-01-31T09:00:00Z", text)
}
