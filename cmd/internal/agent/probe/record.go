package probe

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

const (
	recordFormat = 1
	// NoSkill is the prediction of a probe in which none was picked.
	NoSkill = "(no skill)"
)

// An Observation is what a Driver saw of one probe.
type Observation struct {
	ResolvedModel string   `json:"resolved_model"`
	InvokedSkills []string `json:"invoked_skills"`
	// ObservedCatalog is what the agent listed. If its output cannot show that, it is nil, and the Record gets the staged skills.
	ObservedCatalog []string `json:"observed_catalog,omitzero"`
	ObservedTools   []string `json:"observed_tools"`
	EarlyExit       bool     `json:"early_exit"`
	// StoppedBy is empty if the agent came to an end by itself.
	StoppedBy  Stop   `json:"stopped_by"`
	TurnsTaken int    `json:"turns_taken"`
	Reasoning  string `json:"reasoning"`
	// These two are nil if the agent does not tell.
	CostUSD      *float64 `json:"cost_usd"`
	PromptTokens *int64   `json:"prompt_tokens"`
	DurationMs   int64    `json:"duration_ms"`
	ChangedFiles []string `json:"changed_files"`
	Hosts        []Host   `json:"hosts"`
	// Failure is empty if the run ended well, or was stopped early.
	Failure string `json:"-"`
}

// addTraces keeps what a try that failed has changed, tried to reach and cost.
func (o *Observation) addTraces(earlier Observation) {
	o.ChangedFiles, o.Hosts = union(o.ChangedFiles, earlier.ChangedFiles), union(o.Hosts, earlier.Hosts)
	if earlier.CostUSD != nil {
		o.CostUSD = new(*earlier.CostUSD + *cmp.Or(o.CostUSD, new(float64)))
	}
}

func union[T comparable](list, more []T) []T {
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(slices.Clip(list), item)
		}
	}
	return list
}

// A Stop is why an agent was stopped.
type Stop string

// The reasons.
const (
	StopAtPick   Stop = "pick"
	StopAtTurns  Stop = "turns"
	StopAtTokens Stop = "tokens"
	StopAtTime   Stop = "time"
)

// A Host is one that a probe tried to reach.
type Host struct {
	Host    string `json:"host"`
	Allowed bool   `json:"allowed"`
}

// Digests tell whether two Records can be compared.
type Digests struct {
	Config    string `json:"config_fingerprint"`
	Condition string `json:"condition_digest"`
	Corpus    string `json:"corpus_digest"`
	Queries   string `json:"queries_digest"`
}

// A Record is one line of the output.
type Record struct {
	Format      int    `json:"format"`
	QueryID     string `json:"query_id"`
	Attempt     int    `json:"attempt"`
	CatalogID   string `json:"catalog_id"`
	CatalogMode string `json:"catalog_mode"`
	CatalogSize int    `json:"catalog_size"`
	Runtime     string `json:"runtime"`
	Model       string `json:"model"`
	// ExpectedSkill is nil for none.
	ExpectedSkill *string `json:"expected_skill"`
	Prediction    string  `json:"prediction"`
	Observation
	// Error is the first of a failure and the Leaks, or nil.
	Error             *string   `json:"error"`
	Leaks             []string  `json:"leaks"`
	NotSuppressed     []string  `json:"not_suppressed"`
	DisclosureState   string    `json:"disclosure_state"`
	InvocationPattern string    `json:"invocation_pattern"`
	RecordedAt        time.Time `json:"recorded_at"`
	Digests
}

// failed reports whether the Record says nothing of what the agent would pick.
func (r *Record) failed() bool { return r.Error != nil && !slices.Contains(r.Leaks, *r.Error) }

func (s *Study) record(q Query, attempt int, seen Observation) *Record {
	r := &Record{
		Format: recordFormat, QueryID: q.ID, Attempt: attempt, CatalogID: s.digests.Corpus[:12], CatalogMode: "full", CatalogSize: len(s.names),
		Runtime: s.Condition.Runtime, Model: s.Condition.Model, Prediction: NoSkill, Observation: seen, Leaks: s.leaks(seen),
		NotSuppressed: s.Condition.NotSuppressed, DisclosureState: "listed", RecordedAt: time.Now().UTC().Truncate(time.Millisecond), Digests: s.digests,
		InvocationPattern: []string{"none", "single", "multiple"}[min(2, len(seen.InvokedSkills))],
	}
	if q.Expected != "" {
		r.ExpectedSkill = &q.Expected
	}
	if i := slices.IndexFunc(seen.InvokedSkills, func(name string) bool { return !slices.Contains(q.Acceptable, name) }); i >= 0 {
		r.Prediction = seen.InvokedSkills[i]
	}
	if seen.ObservedCatalog == nil {
		r.DisclosureState = "staged"
	}
	if seen.Failure != "" {
		r.Error = &seen.Failure
	} else if len(r.Leaks) > 0 {
		r.Error = &r.Leaks[0]
	} else if missing := without(s.names, seen.ObservedCatalog); missing != "" {
		r.Error = new("catalog not resident: " + missing)
	}
	return r
}

func (s *Study) leaks(seen Observation) (leaks []string) {
	if tools := without(seen.ObservedTools, append([]string{}, s.Condition.Tools...)); tools != "" {
		leaks = append(leaks, "tool leak: "+tools)
	}
	if skills := without(seen.ObservedCatalog, s.names); skills != "" {
		leaks = append(leaks, "residency leak: "+skills)
	}
	return leaks
}

// without sorts and joins the names that known lacks. If known is nil, nothing is known to be lacking.
func without(names, known []string) string {
	if known == nil {
		return ""
	}
	names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(known, name) })
	slices.Sort(names)
	return strings.Join(slices.Compact(names), ", ")
}
