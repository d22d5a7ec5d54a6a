package workspace

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
)

// A Report names what a sandbox does not get. Names are relative to the project.
type Report struct {
	// Credentials are the files that stay out.
	Credentials []string
	// Rewritten are the files of Git's that go in without the credentials in them.
	Rewritten []string
	// Unconfirmed are the files that point Git to a folder outside the project, which does not name the project in turn.
	Unconfirmed []string
	// Ignored are the files and whole directories that stay out under [Options.LeaveIgnored].
	Ignored []string
	// Hidden are those that stay out under [Options.Hide].
	Hidden []string
}

// Under returns r with the names as seen from where the project is called directory.
func (r Report) Under(directory string) Report {
	join := func(names []string) (joined []string) {
		for _, name := range names {
			joined = append(joined, hostpath.Join(directory, name))
		}
		return joined
	}
	return Report{join(r.Credentials), join(r.Rewritten), join(r.Unconfirmed), join(r.Ignored), join(r.Hidden)}
}

// Lines words r for a terminal, with no line if nothing stays out. remedy, such as
// "--include PATH takes one", is added to the first line about credentials or ignored files unless it is empty.
func (r Report) Lines(remedy string) (lines []string) {
	if r.Credentials != nil {
		lines = append(lines, "left out, as credentials: "+listNames(r.Credentials))
	}
	if r.Rewritten != nil {
		lines = append(lines, "left out the credentials in "+listNames(r.Rewritten))
	}
	if r.Ignored != nil {
		// Those at the top are the ones that a user knows.
		byDepth := slices.SortedStableFunc(slices.Values(r.Ignored), func(a, b string) int { return strings.Count(a, "/") - strings.Count(b, "/") })
		lines = append(lines, "left out, as ignored: "+listFirst(byDepth, 5))
	}
	if lines != nil && remedy != "" {
		lines[0] += " (" + remedy + ")"
	}
	if r.Hidden != nil {
		lines = append(lines, "left out of the clean room: "+listFirst(r.Hidden, 10))
	}
	if r.Unconfirmed != nil {
		lines = append(lines, "left out the Git data that "+listNames(r.Unconfirmed)+" points to: it lies outside the project, and does not name the project as its working tree")
	}
	return lines
}

func listNames(names []string) string { return listFirst(names, 100) }

func listFirst(names []string, most int) string {
	var words []string
	for _, name := range names[:min(len(names), most)] {
		if quoted := strconv.Quote(name); quoted[1:len(quoted)-1] != name || strings.ContainsAny(name, " ,") {
			name = quoted
		}
		words = append(words, name)
	}
	if len(names) > most {
		words = append(words, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(words, ", ")
}
