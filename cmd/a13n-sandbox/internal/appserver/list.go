package appserver

import (
	"cmp"
	"context"
	"sync"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/task"
	"a13n-sandbox/cmd/internal/workspace/review"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	maxGlances = 64
	// glancePatience keeps one sandbox that does not answer from holding up the others.
	glancePatience = 5 * time.Second
)

// A summary is a sandbox's row.
type summary struct {
	target
	State   sandbox.State `json:"state"`
	Created time.Time     `json:"created,omitzero"`
	// Root is its image or preset.
	Root      string   `json:"root"`
	Project   string   `json:"project,omitempty"`
	MadeBy    string   `json:"madeBy,omitempty"`
	IsAttempt bool     `json:"isAttempt,omitzero"`
	Badges    []badge  `json:"badges"`
	Secrets   []string `json:"secrets,omitempty"`
	Error     string   `json:"error,omitempty"`
}

type badge struct {
	Text string `json:"text"`
	Tone string `json:"tone"`
}

func summarize(box *sandbox.Sandbox) summary {
	row := summary{
		target: target{box.Name, box.ID}, State: box.State, Created: box.Created, Root: cmp.Or(box.Image, box.Preset), Project: abbreviate(box.Project),
		MadeBy: box.MadeBy, IsAttempt: task.IsAttempt(box), Secrets: each(box.Secrets, func(s sandbox.Secret) string { return s.Name }),
	}
	if err := cmp.Or(box.Err, box.NetworkErr); err != nil {
		row.Error = err.Error()
	}
	if box.Err == nil {
		ports, _ := box.OpenPorts() // a sandbox has none that cannot be read
		row.Badges = badgesOf(box.Spec, ports)
	}
	return row
}

// badgesOf has a red one for each alarming Fact of spec's. It says "Isolated" only if there is none, and the network is not public.
func badgesOf(spec sandbox.Spec, ports sandbox.Ports) (badges []badge) {
	add := func(applies bool, text, tone string) {
		if applies {
			badges = append(badges, badge{text, tone})
		}
	}
	add(spec.Home == sandbox.HomeReadOnly, "Reads your home", "red")
	add(spec.Home == sandbox.HomeReadWrite, "Writes your home", "red")
	add(spec.IsOpen(), "Open network", "red")
	add(len(spec.PrivateHosts) > 0, "Private hosts", "red")
	add(ports.Exposes(), "Exposed ports", "red")
	if spec.ReachesAll() {
		add(!spec.IsOpen(), "Public internet", "amber")
		add(spec.Home == sandbox.HomeNone, "No home", "")
		return badges
	}
	hasHosts := len(spec.Allowed()) > 0
	add(badges == nil, "Isolated", "green")
	add(hasHosts, "Listed hosts", "")
	add(!hasHosts && spec.AskMs > 0, "Asks for hosts", "")
	add(!hasHosts && spec.AskMs == 0, "No network", "")
	return badges
}

type overview struct {
	Sandboxes []summary      `json:"sandboxes"`
	Setups    []setupSummary `json:"setups"`
	// Problem names a driver that could not be asked.
	Problem string `json:"problem,omitempty"`
}

func (s *server) list(ctx context.Context, _ none) (overview, error) {
	all, err := s.manager.List(ctx)
	result := overview{Sandboxes: each(all, summarize), Setups: s.setups.unfinished()}
	if err != nil && !sandbox.IsUnavailable(err) {
		result.Problem = err.Error()
	}
	return result, nil
}

// A glance is what only a sandbox's daemon knows of its row.
type glance struct {
	ID string `json:"id"`
	// Memory is zero if the daemon does not tell.
	Memory  uint64 `json:"memory,omitzero"`
	Waiting string `json:"waiting,omitempty"`
}

type glanceParams struct {
	Sandboxes []target `json:"sandboxes"`
}

// glances is asked only about the rows that are in view. A sandbox that does not answer has an empty one.
func (s *server) glances(ctx context.Context, p glanceParams) ([]glance, error) {
	ctx, cancel := context.WithTimeout(ctx, glancePatience)
	defer cancel()
	glances := make([]glance, min(len(p.Sandboxes), maxGlances))
	var asking sync.WaitGroup
	for i := range glances {
		asking.Go(func() { glances[i] = s.glanceAt(ctx, p.Sandboxes[i]) })
	}
	asking.Wait()
	return glances, nil
}

func (s *server) glanceAt(ctx context.Context, t target) glance {
	g := glance{ID: t.ID}
	// A link needs no lookup, which for a container would start the engine's client for every row.
	in := inside{link: s.links.use(t.ID)}
	if in.link == nil {
		var err error
		if in, err = s.reachTarget(ctx, t); err != nil {
			return g
		}
	}
	defer in.leave()
	g.Memory = in.memory(ctx)
	if waiting := len(in.questions(ctx)); waiting > 0 {
		g.Waiting = review.Count(waiting, "question")
	}
	return g
}

func (l *link) memory(ctx context.Context) uint64 {
	used, _ := l.Session.ProcessUsage(ctx, new(eipv1.ProcessUsageParams)) // the daemon of an earlier release does not know
	return used.GetResidentBytes()
}
