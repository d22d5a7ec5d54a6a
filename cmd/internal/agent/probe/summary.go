package probe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// A Summary is what a Study's records say together.
type Summary struct {
	Probes int `json:"probes"`
	// Scored are the probes that did not fail. The shares are of those.
	Scored    int     `json:"scored"`
	Accuracy  float64 `json:"accuracy"`
	Misroutes float64 `json:"misroutes"`
	// Recall has each skill that a query expects, by name.
	Recall []Recall `json:"recall"`
	// These have the most frequent first.
	Mistakes []Mistake `json:"mistakes"`
	Leaks    []Count   `json:"leaks"`
	Failures []Count   `json:"failures"`
	// Errors counts the probes that failed or leaked.
	Errors  int     `json:"errors"`
	CostUSD float64 `json:"cost_usd"`
}

// A Recall says how often a skill was picked where it was expected.
type Recall struct {
	Skill    string  `json:"skill"`
	Picked   int     `json:"picked"`
	Expected int     `json:"expected"`
	Share    float64 `json:"recall"`
}

// A Mistake is a skill, or [NoSkill], that was picked in place of another.
type Mistake struct {
	Expected string `json:"expected"`
	Picked   string `json:"picked"`
	Count    int    `json:"count"`
}

// A Count is an error's text, and how many probes had it.
type Count struct {
	Text  string `json:"text"`
	Count int    `json:"count"`
}

// Summarize covers the records of the Study's queries and attempts, an earlier run's too.
func (s *Study) Summarize() Summary {
	var (
		sum                Summary
		correct, misrouted int
		recalls            = map[string]Recall{}
		mistakes           = map[Mistake]int{}
		leaks, failures    = map[string]int{}, map[string]int{}
	)
	for _, q := range s.Queries {
		for attempt := 1; attempt <= s.Attempts; attempt++ {
			r := s.records[key{q.ID, attempt}]
			if r == nil {
				continue
			}
			if sum.Probes++; r.CostUSD != nil {
				sum.CostUSD += *r.CostUSD
			}
			for _, leak := range r.Leaks {
				leaks[leak]++
			}
			if r.Error != nil {
				sum.Errors++
			}
			if r.failed() {
				failures[*r.Error]++
				continue
			}
			sum.Scored++
			expected, recall := cmp.Or(q.Expected, NoSkill), recalls[q.Expected]
			if recall.Expected++; r.Prediction == expected {
				correct, recall.Picked = correct+1, recall.Picked+1
			} else if mistakes[Mistake{Expected: expected, Picked: r.Prediction}]++; r.Prediction != NoSkill {
				misrouted++
			}
			recalls[q.Expected] = recall
		}
	}
	sum.Accuracy, sum.Misroutes = share(correct, sum.Scored), share(misrouted, sum.Scored)
	delete(recalls, "")
	for _, name := range slices.Sorted(maps.Keys(recalls)) {
		r := recalls[name]
		sum.Recall = append(sum.Recall, Recall{name, r.Picked, r.Expected, share(r.Picked, r.Expected)})
	}
	for m, count := range mistakes {
		sum.Mistakes = append(sum.Mistakes, Mistake{m.Expected, m.Picked, count})
	}
	slices.SortFunc(sum.Mistakes, func(a, b Mistake) int {
		return cmp.Or(b.Count-a.Count, cmp.Compare(a.Expected, b.Expected), cmp.Compare(a.Picked, b.Picked))
	})
	sum.Leaks, sum.Failures = ranked(leaks), ranked(failures)
	return sum
}

func share(part, whole int) float64 { return float64(part) / float64(max(1, whole)) }

func ranked(counts map[string]int) (list []Count) {
	for text, count := range counts {
		list = append(list, Count{text, count})
	}
	slices.SortFunc(list, func(a, b Count) int { return cmp.Or(b.Count-a.Count, cmp.Compare(a.Text, b.Text)) })
	return list
}

// Thresholds are shares, from 0 to 1.
type Thresholds struct {
	MinAccuracy, MinRecall, MaxMisroutes, MaxErrors float64
}

// Missed words each threshold that the Summary does not meet.
func (s Summary) Missed(t Thresholds) (missed []string) {
	if errors := share(s.Errors, s.Probes); errors > t.MaxErrors {
		missed = append(missed, fmt.Sprintf("%d of %d probes failed or leaked", s.Errors, s.Probes))
	}
	if s.Accuracy < t.MinAccuracy {
		missed = append(missed, fmt.Sprintf("accuracy %.3f is below %v", s.Accuracy, t.MinAccuracy))
	}
	if low := slices.DeleteFunc(slices.Clone(s.Recall), func(r Recall) bool { return r.Share >= t.MinRecall }); len(low) == 1 {
		missed = append(missed, fmt.Sprintf("the recall of %q is below %v", low[0].Skill, t.MinRecall))
	} else if len(low) > 1 {
		missed = append(missed, fmt.Sprintf("the recall of %d skills is below %v", len(low), t.MinRecall))
	}
	if s.Misroutes > t.MaxMisroutes {
		missed = append(missed, fmt.Sprintf("misroutes %.3f are above %v", s.Misroutes, t.MaxMisroutes))
	}
	return missed
}
