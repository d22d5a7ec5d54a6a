package appserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/task"
)

// maxSetups are remembered, those that have ended included.
const maxSetups = 32

var errNoSetup = errors.New("that set-up is no longer known")

// A setup is the making of one sandbox. It belongs to the server, and so outlasts a reload of the page.
type setup struct {
	id     string
	form   form
	cancel context.CancelFunc
	log    setupLog

	done chan struct{}
	// made and err are set before done is closed.
	made string
	err  error
}

type setupSummary struct {
	ID    string `json:"id"`
	Title string `json:"title"`
	// State is working, made or failed.
	State string `json:"state"`
}

func (u *setup) summary() setupSummary {
	summary := setupSummary{u.id, cmp.Or(u.form.Name, filepath.Base(u.form.Project)), "working"}
	select {
	case <-u.done:
		if summary.State = "made"; u.err != nil {
			summary.State = "failed"
		}
	default:
	}
	return summary
}

type setups struct {
	mu sync.Mutex
	// all has the oldest first.
	all []*setup
}

func (us *setups) add(u *setup) error {
	us.mu.Lock()
	defer us.mu.Unlock()
	if len(us.all) == maxSetups {
		oldest := slices.IndexFunc(us.all, func(u *setup) bool { return u.summary().State != "working" })
		if oldest < 0 {
			return fmt.Errorf("%d sandboxes are being made: wait for one", maxSetups)
		}
		us.all = slices.Delete(us.all, oldest, oldest+1)
	}
	us.all = append(us.all, u)
	return nil
}

func (us *setups) find(id string) (*setup, error) {
	us.mu.Lock()
	defer us.mu.Unlock()
	if i := slices.IndexFunc(us.all, func(u *setup) bool { return u.id == id }); i >= 0 {
		return us.all[i], nil
	}
	return nil, errNoSetup
}

func (us *setups) forget(u *setup) {
	us.mu.Lock()
	defer us.mu.Unlock()
	us.all = slices.DeleteFunc(us.all, func(other *setup) bool { return other == u })
}

// unfinished returns those that have no sandbox to stand for them.
func (us *setups) unfinished() []setupSummary {
	us.mu.Lock()
	defer us.mu.Unlock()
	return slices.DeleteFunc(each(us.all, (*setup).summary), func(u setupSummary) bool { return u.State == "made" })
}

// startSetup returns the ID of the set-up.
func (s *server) startSetup(ctx context.Context, f form) (string, error) {
	request, plan, err := s.planOf(ctx, f)
	if err = cmp.Or(err, checkHome(plan.Spec, f.AcceptsHome)); err != nil {
		return "", err
	} else if f.Name == "" && f.Project == "" {
		return "", errors.New("give the sandbox a name, or a project to be named after")
	}
	u := &setup{id: sandbox.RandomWord(), form: f, done: make(chan struct{})}
	ctx, u.cancel = context.WithCancel(sandbox.Observe(s.life, u.log.observer()))
	if err := s.setups.add(u); err != nil {
		u.cancel()
		return "", err
	}
	s.working.Go(func() {
		defer close(u.done)
		defer u.cancel()
		u.log.say("Making a sandbox from %q with the %s driver", cmp.Or(plan.Image, plan.Preset), plan.Driver)
		if request.Project != "" {
			u.made, u.err = s.makeTask(ctx, request, &u.log)
		} else if _, u.err = s.manager.Create(ctx, f.Name, plan, nil); u.err == nil {
			u.made = f.Name
		}
	})
	return u.id, nil
}

// makeTask leaves no sandbox unless its agent, if any, has started.
func (s *server) makeTask(ctx context.Context, request task.Request, log *setupLog) (name string, _ error) {
	copying := log.meter("Copying "+abbreviate(request.Project), 0)
	request.Progress = copying.Add
	opened, err := task.Open(ctx, s.manager, request)
	if copying.Finish(err); err != nil {
		return "", err
	}
	defer opened.Close()
	for _, line := range opened.LeftOut.Lines("") {
		log.say("%s", line)
	}
	if request.Agent != nil {
		log.say("Starting %s", request.Agent.Name)
		if _, err := opened.Start(ctx); err != nil {
			return "", errors.Join(err, task.Discard(ctx, []*task.Task{opened}))
		}
	}
	return opened.Sandbox.Name, nil
}

type setupParams struct {
	ID string `json:"id"`
	// From is the number of the first line that the page lacks.
	From int `json:"from"`
}

type setupReport struct {
	setupSummary
	Form  form    `json:"form"`
	Log   logPart `json:"log"`
	Made  string  `json:"made,omitempty"`
	Error string  `json:"error,omitempty"`
}

func (s *server) setup(_ context.Context, p setupParams) (setupReport, error) {
	u, err := s.setups.find(p.ID)
	if err != nil {
		return setupReport{}, err
	}
	// The state comes first, so that the log of one that has ended is whole.
	report := setupReport{setupSummary: u.summary(), Form: u.form}
	switch report.Log = u.log.since(p.From); report.State {
	case "made":
		report.Made = u.made
	case "failed":
		report.Error = u.err.Error()
	}
	return report, nil
}

// cancelSetup forgets it, once nothing is left of it. If it was too late for that, it returns the name of the sandbox.
func (s *server) cancelSetup(_ context.Context, p setupParams) (string, error) {
	u, err := s.setups.find(p.ID)
	if err != nil {
		return "", err
	}
	u.cancel()
	<-u.done
	s.setups.forget(u)
	return u.made, nil
}
