// Package review compares a sandbox's workspace with the project that was copied into it, and carries changes both ways.
//
//	           base: what both last had, kept outside the sandbox
//	          ╱                                                 ╲
//	the project   ◀──── Apply, Branch ─────   ───── MergeIn ────▶   the workspace
//
// The sandbox's side comes from its history, and nothing of that is trusted. Only files and links are compared,
// by content and by whether they are executable. Paths are relative to the project, and none lies in a .git.
package review

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	"a13n-sandbox/proto/subpath"
)

// ErrNoBase is in the error for a sandbox that was given no project, or keeps no steps.
var ErrNoBase = errors.New("has nothing to be compared with")

// ErrChangedSince is in the error for a diff or an apply of another version than the user has chosen.
var ErrChangedSince = errors.New("has changed in the sandbox since it was compared")

// A Review works on one sandbox. It keeps no state, and is safe for concurrent use.
type Review struct {
	name   string
	folder sandbox.Folder
	remote remote
}

// Of returns the Review of a sandbox, through its Session.
func Of(s *sandbox.Sandbox, session *client.Session) *Review {
	return &Review{name: s.Name, folder: s.Folder(), remote: sessionRemote{session}}
}

// In is Of for a caller that has the Session of a sandbox of manager's, and has not looked that up.
func In(name string, manager *sandbox.Manager, session *client.Session) *Review {
	return &Review{name: name, folder: manager.Folder(session.Descriptor().GetDeviceId()), remote: sessionRemote{session}}
}

// A Selection picks among the changes. The zero value is all that the user's ignore rules do not match.
type Selection struct {
	// Paths are files and directories. Each is absolute, in the project or the workspace, or else relative to From.
	Paths []string
	// From is the user's current directory. If it is not in the project, Paths start at the project's top.
	From string
	// ByUser lets a file that is ignored or held back through, if Paths has it exactly. It is never set for an agent.
	ByUser bool
	// Accepted, in place of ByUser, lets only these files through. They are spelled as a [Stat] has them.
	Accepted []string
	// Reviewed, unless it is nil, is the Step of the [Stat] that the user has read. A selected file that differs from then is [ErrChangedSince].
	Reviewed *uint64
	// Step, unless it is nil, picks what that step changed. Only a diff takes it.
	Step *uint64
}

// A Conflict is a file whose two versions cannot be merged.
type Conflict struct {
	Path   string `json:"path"`
	Reason Reason `json:"reason"`
	// Marked says that the file was written with both versions, between markers.
	Marked bool `json:"marked,omitempty"`
}

// A Reason is why there is a Conflict.
type Reason string

// The reasons.
const (
	BothChanged       Reason = "both_changed"
	BothAdded         Reason = "both_added"
	BothRenamed       Reason = "both_renamed"
	ChangedAndDeleted Reason = "changed_and_deleted"
	RenamedAndDeleted Reason = "renamed_and_deleted"
	InTheWay          Reason = "in_the_way"
	NameRefused       Reason = "name_refused"
	NameClash         Reason = "name_clash"
)

func (c Conflict) String() string { return quote.Words(c.Path) + ": " + c.Reason.Describe() }

// Describe words the reason for a list of files.
func (r Reason) Describe() string {
	return map[Reason]string{
		BothChanged:       "changed on both sides",
		BothAdded:         "added on both sides",
		BothRenamed:       "renamed differently on each side",
		ChangedAndDeleted: "changed on one side, and deleted on the other",
		RenamedAndDeleted: "renamed on one side, and deleted on the other",
		InTheWay:          "a file, link or directory of the other side's is in the way",
		NameRefused:       "its name, or that of a directory around it, cannot exist on this machine",
		NameClash:         "this machine takes its name, or that of a directory around it, for another one, such as in another case",
	}[r]
}

// A ConflictError refuses a merge. Nothing has changed.
type ConflictError struct{ Conflicts []Conflict }

// mostListed bounds a list in a message.
const mostListed = 50

func (e *ConflictError) Error() string {
	var text strings.Builder
	text.WriteString("nothing was changed, since these files conflict:")
	for _, c := range e.Conflicts[:min(len(e.Conflicts), mostListed)] {
		text.WriteString("\n  " + c.String())
	}
	if more := len(e.Conflicts) - mostListed; more > 0 {
		fmt.Fprintf(&text, "\n  and %d more", more)
	}
	return text.String()
}

// A filter is a Selection whose paths are relative to the project.
type filter struct {
	paths map[string]bool
	// named are those that the user has asked for one by one.
	named map[string]bool
}

func (s Selection) filter(project string) (filter, error) {
	f := filter{paths: map[string]bool{}, named: map[string]bool{}}
	for _, name := range s.Accepted {
		f.named[name] = true
	}
	from := project
	if s.From != "" && subpath.Within(project, s.From) {
		from = s.From
	}
	for _, given := range s.Paths {
		path := hostpath.Clean(given)
		if !filepath.IsAbs(path) && !strings.HasPrefix(path, "/") {
			path = hostpath.Join(from, path)
		}
		name, isWithin := subpath.Name(project, path)
		if !isWithin && strings.HasPrefix(given, "/") {
			name, isWithin = subpath.Name(sandbox.Workspace, path)
		}
		if given == "" || !isWithin {
			return f, fmt.Errorf("the path %q is not in the project, %q", given, project)
		}
		f.paths[name], f.named[name] = true, f.named[name] || s.ByUser
	}
	return f, nil
}

func (f filter) selects(path string) bool {
	return len(f.paths) == 0 || f.paths["."] || f.paths[path] || slices.ContainsFunc(parentsOf(path), func(parent string) bool { return f.paths[parent] })
}

// names reports whether the user has asked for this very file.
func (f filter) names(path string) bool { return f.named[path] }
