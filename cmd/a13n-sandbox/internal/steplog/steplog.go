// Package steplog words a sandbox's steps, for a person or a model to read.
package steplog

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
)

// So much is shown of one step.
const (
	shownLabelRunes = 120
	shownFiles      = 5
	shownHosts      = 8
)

// A Role is what a line says, for a face that has colours.
type Role int

// The roles.
const (
	Plain Role = iota
	Heading
	// Undone is every line of a step that is.
	Undone
	Created
	Removed
	Denied
)

// A Line is safe for a terminal. Text from the sandbox never starts one.
type Line struct {
	Role Role
	Text string
}

// Lines returns the whole log. Times are in the zone of now, and have a date unless all are of that day.
func Lines(log sandbox.Log, now time.Time) (lines []Line) {
	layout, width := time.TimeOnly, 0
	for _, step := range log.Steps {
		if width = max(width, len(numberOf(step))); step.Time.In(now.Location()).Format(time.DateOnly) != now.Format(time.DateOnly) {
			layout = time.DateTime
		}
	}
	indent := strings.Repeat(" ", width+2)
	for _, step := range log.Steps {
		heading := fmt.Sprintf("%*s  %s  %s%s", width, numberOf(step), step.Time.In(now.Location()).Format(layout), marks(step, log), Label(step))
		lines = append(lines, Line{roleIn(step, Heading), heading})
		for _, line := range slices.Concat(files(step), hosts(step.Traffic)) {
			lines = append(lines, Line{roleIn(step, line.Role), indent + "  " + line.Text})
		}
	}
	if since := hosts(log.Traffic); since != nil {
		lines = append(lines, Line{Heading, indent + "since then"})
		for _, line := range since {
			lines = append(lines, Line{line.Role, indent + "  " + line.Text})
		}
	}
	return lines
}

func roleIn(step sandbox.StepInfo, role Role) Role {
	if step.Undone {
		return Undone
	}
	return role
}

func numberOf(step sandbox.StepInfo) string {
	if step.First < step.Number {
		return fmt.Sprintf("%d-%d", step.First, step.Number)
	}
	return strconv.FormatUint(step.Number, 10)
}

// marks come before the label, where a label cannot pass for one.
func marks(step sandbox.StepInfo, log sandbox.Log) (text string) {
	if step.Undone {
		text += "[undone] "
	} else if step.Number == log.Current && step.Number != log.Steps[len(log.Steps)-1].Number {
		text += "[current] "
	}
	for _, tag := range step.Checkpoints {
		text += "[checkpoint " + quote.Words(tag) + "] "
	}
	return text
}

// Label returns the start of what ran, as one line.
func Label(step sandbox.StepInfo) string {
	runes := []rune(strings.Join(strings.Fields(step.Label), " "))
	if len(runes) > shownLabelRunes {
		runes = append(runes[:shownLabelRunes-1], '…')
	}
	label := string(runes)
	if strings.HasPrefix(label, "[") || strings.ContainsFunc(label, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(label)
	}
	return label
}

func files(step sandbox.StepInfo) (lines []Line) {
	sample := slices.Clone(step.Sample)
	slices.SortStableFunc(sample, func(a, b sandbox.Change) int { return cmp.Compare(rank(a), rank(b)) })
	for _, change := range sample[:min(len(sample), shownFiles)] {
		name := quote.Words(cmp.Or(strings.TrimPrefix(change.Path, sandbox.Workspace+"/"), "./"))
		switch change.Kind {
		case sandbox.ChangeCreated:
			lines = append(lines, Line{Created, "+ " + name})
		case sandbox.ChangeRemoved:
			lines = append(lines, Line{Removed, "- " + name})
		default:
			lines = append(lines, Line{Plain, "~ " + name})
		}
	}
	if step.Number == 0 || step.Created+step.Modified+step.Removed <= uint64(len(lines)) {
		return lines
	}
	var counts []string
	for i, count := range []uint64{step.Created, step.Modified, step.Removed} {
		if count > 0 {
			counts = append(counts, fmt.Sprint(count, " ", []string{sandbox.ChangeCreated, sandbox.ChangeModified, sandbox.ChangeRemoved}[i]))
		}
	}
	return append(lines, Line{Plain, "in all " + strings.Join(counts, ", ")})
}

// rank puts first the directories of the workspace, since each may stand for thousands of files.
func rank(change sandbox.Change) int {
	if strings.HasPrefix(change.Path, sandbox.Workspace+"/") && strings.HasSuffix(change.Path, "/") {
		return 0
	}
	return 1
}

func hosts(traffic sandbox.Traffic) (lines []Line) {
	add := func(role Role, verb string, names []string) {
		if len(names) == 0 {
			return
		}
		text := verb + " " + quote.Words(names[:min(len(names), shownHosts)]...)
		if more := len(names) - shownHosts; more > 0 {
			text += fmt.Sprintf(" and %d more", more)
		}
		lines = append(lines, Line{role, text})
	}
	add(Plain, "reached", traffic.Reached)
	add(Denied, "denied", traffic.Denied)
	return lines
}
