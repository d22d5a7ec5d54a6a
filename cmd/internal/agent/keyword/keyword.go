// Package keyword picks a skill for a query without an agent: by its name, or else by BM25 over the descriptions.
package keyword

import "a13n-sandbox/cmd/internal/agent/skill"

// A Picker is safe for concurrent use.
type Picker struct {
	skills []skill.Skill
	names  names
	index  index
}

// New indexes the skills. Of two that fit a query equally, the first is picked.
func New(skills []skill.Skill) *Picker { return &Picker{skills, newNames(skills), newIndex(skills)} }

// Pick returns a skill's name, or "" for none.
func (p *Picker) Pick(query string) string {
	picked, found := p.names.find(query)
	if !found {
		best := 0.0
		for i, score := range p.index.scores(query) {
			if score > best {
				picked, found, best = i, true, score
			}
		}
	}
	if !found {
		return ""
	}
	return p.skills[picked].Name
}
