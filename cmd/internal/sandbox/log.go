package sandbox

import (
	"context"
	"math"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Log is a sandbox's history. Its labels, paths and hosts come from inside, and are not safe for a terminal.
type Log struct {
	// Steps are in the order of their numbers.
	Steps   []StepInfo `json:"steps"`
	Current uint64     `json:"current"`
	// Traffic is what came after the last step.
	Traffic
}

// A StepInfo describes one step.
type StepInfo struct {
	Number uint64 `json:"number"`
	// First is less than Number if the steps from there on have been merged into this one.
	First uint64 `json:"first"`
	// Parent is nil for step 0.
	Parent *uint64   `json:"parent,omitempty"`
	Time   time.Time `json:"time"`
	// Cause is start, tool, turn, pause, command, merge, checkpoint, rollback or found.
	Cause string `json:"cause"`
	// Label says what ran, or else words the Cause.
	Label       string   `json:"label"`
	Undone      bool     `json:"undone"`
	Checkpoints []string `json:"checkpoints,omitempty"`
	// These count files, directories and links.
	Created  uint64 `json:"created"`
	Modified uint64 `json:"modified"`
	Removed  uint64 `json:"removed"`
	// Sample has the first few of them.
	Sample []Change `json:"sample"`
	// Traffic is what came since the step before.
	Traffic
}

// A Change is what a step did at one path.
type Change struct {
	// Path is absolute. A directory's ends in a slash.
	Path string `json:"path"`
	// Kind is Created, Modified or Removed.
	Kind string `json:"kind"`
}

// The kinds of a Change.
const (
	ChangeCreated  = "created"
	ChangeModified = "modified"
	ChangeRemoved  = "removed"
)

// Traffic names hosts.
type Traffic struct {
	Reached []string `json:"reached,omitempty"`
	Denied  []string `json:"denied,omitempty"`
}

// Steps first makes a step of the changes that none has yet, since that is the one which Undo would take back.
func (s *Sandbox) Steps(ctx context.Context) (log Log, _ error) {
	err := s.withSteps(ctx, func(session *client.Session) (err error) {
		if _, err := recordFound(ctx, session); err != nil {
			Warn(ctx, "The latest changes are in no step: "+err.Error())
		}
		log, err = s.RecordedSteps(ctx, session)
		return err
	})
	return log, err
}

// CurrentStep returns a Log without its Steps. It makes no step, so it can be asked again and again while an agent works.
func CurrentStep(ctx context.Context, session *client.Session) (Log, error) {
	rest, err := session.HistoryList(ctx, &eipv1.HistoryListParams{From: math.MaxInt32})
	return Log{Current: rest.GetCurrent(), Traffic: trafficOf(rest.GetHosts())}, err
}

// RecordedSteps is Steps through the sandbox's Session, and makes no step.
func (s *Sandbox) RecordedSteps(ctx context.Context, session *client.Session) (Log, error) {
	steps, current, err := session.Steps(ctx, 0)
	if err != nil {
		return Log{}, err
	}
	log, err := CurrentStep(ctx, session)
	log.Current = current
	for _, step := range steps {
		log.Steps = append(log.Steps, describeStep(step))
	}
	if err != nil || !slices.ContainsFunc(log.Steps, func(step StepInfo) bool { return step.Checkpoints != nil }) {
		return log, err
	}
	// A fork has its original's pins, and not its checkpoints.
	checkpoints, err := s.Checkpoints(ctx)
	tags := Tags(checkpoints)
	for i := range log.Steps {
		step := &log.Steps[i]
		step.Checkpoints = slices.DeleteFunc(step.Checkpoints, func(pin string) bool { return !slices.Contains(tags, pin) })
	}
	return log, err
}

func describeStep(step *eipv1.Step) StepInfo {
	info := StepInfo{
		Number: step.GetNumber(), First: step.GetFirstNumber(), Time: step.GetTime().AsTime(),
		Cause: strings.ToLower(step.GetCause().String()), Label: step.GetLabel(), Undone: step.GetUndone(), Checkpoints: step.GetPins(),
		Created: step.GetCreated(), Modified: step.GetModified(), Removed: step.GetRemoved(), Sample: []Change{}, Traffic: trafficOf(step.GetHosts()),
	}
	if step != nil {
		info.Parent = step.Parent
	}
	if info.Label == "" {
		info.Label = wordsFor(step.GetCause())
	}
	for _, change := range step.GetSample() {
		info.Sample = append(info.Sample, describeChange(change))
	}
	return info
}

func wordsFor(cause eipv1.StepCause_Enum) string {
	switch cause {
	case eipv1.StepCause_START:
		return "the start"
	case eipv1.StepCause_TOOL:
		return "a tool call"
	case eipv1.StepCause_TURN:
		return "a turn of the agent's"
	case eipv1.StepCause_PAUSE:
		return "changes up to a pause"
	case eipv1.StepCause_MERGE:
		return "your own changes"
	default:
		return "other changes"
	}
}

func describeChange(change *eipv1.EntryChange) Change {
	described, entry := Change{string(change.GetPath()), ChangeModified}, change.GetAfter()
	if entry == nil {
		described.Kind, entry = ChangeRemoved, change.GetBefore()
	} else if change.GetBefore() == nil {
		described.Kind = ChangeCreated
	}
	if entry.GetKind() == eipv1.EntryKind_DIRECTORY {
		described.Path = strings.TrimSuffix(described.Path, "/") + "/"
	}
	return described
}

func trafficOf(hosts []*eipv1.StepHost) (traffic Traffic) {
	for _, host := range hosts {
		if host.GetAllowed() {
			traffic.Reached = append(traffic.Reached, host.GetHost())
		} else {
			traffic.Denied = append(traffic.Denied, host.GetHost())
		}
	}
	return traffic
}
