package probe

import (
	"context"

	"a13n-sandbox/cmd/internal/agent/keyword"
	"a13n-sandbox/cmd/internal/agent/skill"
)

// KeywordAgent names the Driver that needs no agent.
const KeywordAgent = "keyword"

type keywordDriver struct{ picker *keyword.Picker }

// Keyword returns the Driver that starts no process and uses no network.
func Keyword(catalog *skill.Catalog) Driver { return keywordDriver{keyword.New(catalog.Skills)} }

func (keywordDriver) Condition() Condition {
	return Condition{Runtime: KeywordAgent, Model: KeywordAgent, Tools: []string{KeywordAgent}}
}

func (d keywordDriver) Probe(_ context.Context, q Query) (Observation, error) {
	seen := Observation{ResolvedModel: KeywordAgent, ObservedTools: []string{KeywordAgent}, TurnsTaken: 1, CostUSD: new(0.0), DurationMs: 1}
	if name := d.picker.Pick(q.Text); name != "" {
		seen.InvokedSkills = []string{name}
	}
	return seen, nil
}
