package probe

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"a13n-sandbox/cmd/internal/agent/skill"
)

// A Driver puts queries to an agent. It is safe for concurrent use.
type Driver interface {
	// Condition is the same for every probe.
	Condition() Condition
	// Probe fails only if no probe can be made. What goes wrong with the agent is the Observation's Failure.
	Probe(ctx context.Context, q Query) (Observation, error)
}

// A Condition is all that bears on a result, beside the skills and the queries.
type Condition struct {
	Runtime, Model string
	// Tools are all that the agent should have.
	Tools []string
	// NotSuppressed says what of the agent's own its clean room keeps.
	NotSuppressed []string
	// Settings are the budgets, the profile and whatever else a Driver was given, in any words.
	Settings []string
}

// A Study is each query, put to one Driver a number of times.
type Study struct {
	Condition Condition
	Queries   []Query
	Attempts  int
	Workers   int
	// Pauses has one for each retry of a probe that failed.
	Pauses []time.Duration

	driver  Driver
	names   []string
	digests Digests
	log     *recordLog
	records map[key]*Record
}

// Open resumes the run whose records are at path, or begins one. The caller closes it.
func Open(path string, driver Driver, catalog *skill.Catalog, queries []Query) (_ *Study, err error) {
	c := driver.Condition()
	s := &Study{Condition: c, Queries: queries, Attempts: 1, Workers: 1, driver: driver, names: catalog.Names()}
	s.digests = Digests{
		Config:    digestOf(append([]string{c.Runtime, c.Model, strings.Join(c.Tools, ",")}, c.Settings...)),
		Condition: digestOf(append([]string{c.Runtime, c.Model}, s.names...)),
		Corpus:    catalog.Digest(),
		Queries:   digestOf(queries),
	}
	if s.log, s.records, err = openLog(path, s.names, s.digests); err != nil {
		return nil, err
	}
	return s, nil
}

// Close lets another run have the file, or removes it if it is new and has no record.
func (s *Study) Close() error { return s.log.close() }

// A task is a probe that has no record yet.
type task struct {
	query   Query
	attempt int
}

// tasks has every query once before any twice, so that a run that is cut off has covered the most.
func (s *Study) tasks() (tasks []task) {
	for attempt := 1; attempt <= s.Attempts; attempt++ {
		for _, q := range s.Queries {
			if s.records[key{q.ID, attempt}] == nil {
				tasks = append(tasks, task{q, attempt})
			}
		}
	}
	return tasks
}

// Remaining counts the probes that Run would make.
func (s *Study) Remaining() int { return len(s.tasks()) }

// Run makes the probes that have no record, and tells recorded of each, one at a time. One that ctx cuts off gets none.
func (s *Study) Run(ctx context.Context, recorded func(*Record)) error {
	// Only now, so that a run which the user declines loses no record of a failure.
	if !s.log.isWhole {
		if err := s.log.rewrite(s.digests); err != nil {
			return err
		}
		s.log.isWhole = true
	}
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	tasks := s.tasks()
	queue := make(chan task, len(tasks))
	for _, t := range tasks {
		queue <- t
	}
	close(queue)
	var (
		working sync.WaitGroup
		writing sync.Mutex
	)
	for range min(s.Workers, len(tasks)) {
		working.Go(func() {
			for t := range queue {
				r, err := s.probe(ctx, t)
				if err == nil {
					writing.Lock()
					if err = s.log.add(r); err == nil {
						s.records[key{r.QueryID, r.Attempt}] = r
						recorded(r)
						err = s.checkHope(r)
					}
					writing.Unlock()
				}
				if err != nil {
					abandon(err)
					return
				}
			}
		})
	}
	working.Wait()
	return context.Cause(ctx)
}

// checkHope ends a Study whose first probes have all failed, since the rest would too.
func (s *Study) checkHope(latest *Record) error {
	const patience = 3
	for _, r := range s.records {
		if !r.failed() {
			return nil
		}
	}
	if len(s.records) < patience || s.Remaining() == 0 {
		return nil
	}
	return fmt.Errorf("the first %d probes all failed, so the rest were not made: %s", len(s.records), *latest.Error)
}

// probe tries again after a failure, but not after a leak, which would be the same.
func (s *Study) probe(ctx context.Context, t task) (*Record, error) {
	var earlier Observation
	for pauses := s.Pauses; ; pauses = pauses[1:] {
		seen, err := s.driver.Probe(ctx, t.query)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return nil, err
		}
		seen.addTraces(earlier)
		earlier = seen
		if seen.Failure == "" || len(pauses) == 0 {
			return s.record(t.query, t.attempt, seen), nil
		}
		select {
		case <-time.After(pauses[0]):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
