// Package plan words what a dry run would do.
package plan

import (
	"fmt"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

// A Plan is a table of facts, and one of mounts. Its text is [Quote]d where it is not ours.
type Plan struct{ Facts, Mounts []Row }

// A Row with an empty Value is not shown.
type Row struct{ Name, Value string }

// Add appends a fact.
func (p *Plan) Add(name, value string) { p.Facts = append(p.Facts, Row{name, value}) }

func (p *Plan) String() string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, fact := range p.Facts {
		if fact.Value != "" {
			fmt.Fprintf(table, "%s\t%s\n", fact.Name, fact.Value)
		}
	}
	if len(p.Mounts) > 0 {
		fmt.Fprintln(table, "\nmounts, in order")
	}
	for _, mount := range p.Mounts {
		fmt.Fprintf(table, "  %s\t%s\n", mount.Name, mount.Value)
	}
	_ = table.Flush() // a Builder cannot fail
	return text.String()
}

// Quote joins words by spaces. It leaves plain ones as they are, and keeps the rest from driving a terminal.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		if quoted[i] = strconv.Quote(word); word != "" && quoted[i] == `"`+word+`"` && !strings.Contains(word, " ") {
			quoted[i] = word
		}
	}
	return strings.Join(quoted, " ")
}

// QuoteIfSet returns "" for an empty word.
func QuoteIfSet(word string) string {
	if word == "" {
		return ""
	}
	return Quote(word)
}

// Timeout words the limits of a route that has no other.
func Timeout(timeout time.Duration) string {
	if timeout == 0 {
		return "none"
	}
	return fmt.Sprint("timeout ", timeout)
}
