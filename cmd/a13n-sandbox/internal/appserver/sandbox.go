package appserver

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"time"

	"a13n-sandbox/cmd/internal/ports"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/task"
	"a13n-sandbox/proto/client"
)

type fact struct {
	Subject  string `json:"subject"`
	Text     string `json:"text"`
	Alarming bool   `json:"alarming,omitzero"`
}

func factsOf(facts []sandbox.Fact) []fact {
	return each(facts, func(f sandbox.Fact) fact { return fact(f) })
}

// A description asks nothing of the sandbox's daemon, so one that does not answer can still be stopped, reset and deleted.
type description struct {
	summary
	Facts              []fact `json:"facts"`
	NetworkFacts       []fact `json:"networkFacts"`
	Ports              []port `json:"ports"`
	SavesOnlyWorkspace bool   `json:"savesOnlyWorkspace"`
	// WhyNoSteps is empty if it keeps steps.
	WhyNoSteps    string `json:"whyNoSteps,omitempty"`
	HomeWarning   string `json:"homeWarning,omitempty"`
	ResetWarning  string `json:"resetWarning"`
	DeleteWarning string `json:"deleteWarning"`
}

// A pulse is what only the daemon knows.
type pulse struct {
	Memory    uint64     `json:"memory,omitzero"`
	Step      uint64     `json:"step"`
	Questions []question `json:"questions"`
	// Program names what run has started, until somebody has seen it end.
	Program string `json:"program,omitempty"`
}

type port struct {
	URL    string `json:"url"`
	Inside uint16 `json:"inside"`
	// IsOpen is false while the address may lead to something else.
	IsOpen bool `json:"isOpen"`
}

func portOf(p sandbox.Published, isOpen bool) port {
	if p.Address.Addr().IsUnspecified() {
		p.Address = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), p.Address.Port())
	}
	return port{"http://" + p.Address.String() + "/", p.Inside, isOpen}
}

func (*server) describe(_ context.Context, box *sandbox.Sandbox, _ target) (description, error) {
	d := description{summary: summarize(box), HomeWarning: box.HomeWarning(), ResetWarning: box.ResetWarning(), DeleteWarning: box.DeleteWarning()}
	if box.Err != nil {
		return d, nil
	}
	open, _ := box.OpenPorts() // a sandbox has none that cannot be read
	blocked, err := ports.BlockedOf(box)
	d.Ports = each(open.Published, func(p sandbox.Published) port {
		return portOf(p, box.State == sandbox.Running && err == nil && !slices.Contains(blocked.Published, p))
	})
	d.Facts, d.NetworkFacts, d.SavesOnlyWorkspace = factsOf(box.Exposure()), factsOf(box.NetworkFacts()), box.SavesOnlyWorkspace
	if err := box.CheckSteps(); err != nil {
		d.WhyNoSteps = err.Error()
	}
	return d, nil
}

func (*server) pulse(ctx context.Context, in inside, _ target) (pulse, error) {
	p := pulse{Memory: in.memory(ctx), Questions: each(in.questions(ctx), questionOf)}
	// Without a history the step is 0, and Steps says why.
	log, err := sandbox.CurrentStep(ctx, in.Session)
	if p.Step = log.Current; errors.Is(err, client.ErrDisconnected) {
		return p, err
	}
	if process, err := task.FindProcess(ctx, in.box, in.Connection); err == nil {
		p.Program = process.Name
	}
	return p, nil
}

func (*server) start(ctx context.Context, box *sandbox.Sandbox, _ target) (none, error) {
	if box.Err != nil {
		return none{}, box.Err
	}
	connection, err := box.Connect(ctx, sandbox.Use{})
	if err == nil {
		connection.Close()
	}
	return none{}, err
}

func (s *server) stop(ctx context.Context, box *sandbox.Sandbox, _ target) (none, error) {
	defer s.links.drop(box.ID)
	return none{}, box.Stop(ctx)
}

func (s *server) reset(ctx context.Context, box *sandbox.Sandbox, _ target) (none, error) {
	defer s.links.drop(box.ID)
	return none{}, task.Reset(ctx, s.manager, box)
}

func (*server) delete(ctx context.Context, box *sandbox.Sandbox, _ target) (none, error) {
	return none{}, box.Delete(ctx)
}

type checkpointRow struct {
	Tag     string    `json:"tag"`
	Created time.Time `json:"created"`
	// Warning and Facts are shown before a rollback to it.
	Warning string `json:"warning"`
	Facts   []fact `json:"facts"`
}

type checkpointList struct {
	Checkpoints []checkpointRow `json:"checkpoints"`
	Lost        string          `json:"lost,omitempty"`
}

func (*server) checkpoints(ctx context.Context, box *sandbox.Sandbox, _ target) (list checkpointList, _ error) {
	if err := box.CheckRollback(ctx); err != nil {
		return list, err
	}
	all, err := box.Checkpoints(ctx)
	if err != nil {
		return list, err
	} else if lost := box.CheckLost(all); lost != nil {
		list.Lost = lost.Error()
	}
	list.Checkpoints = each(all, func(c sandbox.Checkpoint) checkpointRow {
		warning, facts := box.RollbackWarning(c)
		return checkpointRow{c.Tag, c.Created, warning, factsOf(facts)}
	})
	return list, nil
}

type tagParams struct {
	target
	Tag string `json:"tag"`
}

// checkpoint returns the tag, which is the next number unless one is given.
func (*server) checkpoint(ctx context.Context, box *sandbox.Sandbox, p tagParams) (string, error) {
	made, err := box.Checkpoint(ctx, p.Tag, 0)
	return made.Tag, err
}

func (s *server) rollback(ctx context.Context, box *sandbox.Sandbox, p tagParams) (none, error) {
	defer s.links.drop(box.ID)
	return none{}, box.Rollback(ctx, p.Tag)
}

type forkParams struct {
	target
	As          string `json:"as"`
	AcceptsHome bool   `json:"acceptsHome"`
}

func (*server) fork(ctx context.Context, box *sandbox.Sandbox, p forkParams) (none, error) {
	if err := checkHome(box.Spec, p.AcceptsHome); err != nil {
		return none{}, err
	}
	_, err := box.Fork(ctx, p.As)
	return none{}, err
}

// checkHome stands where the command line asks.
func checkHome(spec sandbox.Spec, isAccepted bool) error {
	if warning := spec.HomeWarning(); warning != "" && !isAccepted {
		return errors.New("a home mount takes your yes. " + warning)
	}
	return nil
}
