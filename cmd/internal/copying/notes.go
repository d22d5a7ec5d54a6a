package copying

import (
	"fmt"
	"strings"

	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/proto/subpath"
)

// mostListed bounds a list in a message.
const mostListed = 50

// List words paths for a terminal, from the current directory where they lie in it.
func List(paths []string) string {
	current := realPath(".")
	var words []string
	for _, path := range paths[:min(len(paths), mostListed)] {
		if relative, isWithin := subpath.Name(current, path); isWithin {
			path = relative
		}
		words = append(words, quote.Words(path))
	}
	if len(paths) > mostListed {
		words = append(words, fmt.Sprintf("and %d more", len(paths)-mostListed))
	}
	return strings.Join(words, ", ")
}

// Remedies are a face's words for how to have what a copy left out or held back.
type Remedies struct{ LeftOut, HeldBack string }

// Notes tell of all that differs from a plain copy, a sentence for each kind.
func (r Report) Notes(remedies Remedies) []string {
	notes := r.LeftOut.Lines(remedies.LeftOut)
	add := func(paths []string, lead, remedy string) {
		if len(paths) > 0 {
			notes = append(notes, lead+": "+List(paths)+remedy)
		}
	}
	add(r.HeldBack, "held back, since tools run these unasked", " ("+remedies.HeldBack+")")
	add(r.Untouched, "not written, since a copy never changes a Git directory", " (for the sandbox's commits, copy to a new folder and fetch from there)")
	add(r.Stripped, "left out of Git's files, since these could run a program", "")
	if r.Unrecorded != nil {
		notes = append(notes, fmt.Sprintf("the copy is made but not recorded, so a later copy out goes by the files' times: %v", r.Unrecorded))
	}
	return notes
}
