package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/agent/skill"
)

// A script gives each query's Observations in turn, and then its last one.
type script map[string][]Observation

func (script) Condition() Condition { return Condition{Runtime: "script", Tools: []string{"Skill"}} }

func (s script) Probe(_ context.Context, q Query) (Observation, error) {
	seen := s[q.ID][0]
	if len(s[q.ID]) > 1 {
		s[q.ID] = s[q.ID][1:]
	}
	return seen, nil
}

var catalog = &skill.Catalog{Skills: []skill.Skill{{Name: "pdf", Description: "Merge files"}, {Name: "ocr", Description: "Read scans"}}}

func study(t *testing.T, path string, driver Driver, queries []Query, workers int) *Study {
	s, err := Open(path, driver, catalog, queries)
	require.NoError(t, err)
	s.Attempts, s.Workers, s.Pauses = 2, workers, []time.Duration{0}
	require.NoError(t, s.Run(t.Context(), func(*Record) {}))
	require.NoError(t, s.Close())
	return s
}

func recordsIn(t *testing.T, path string) (records []Record) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		records = append(records, Record{})
		require.NoError(t, json.Unmarshal([]byte(line), &records[len(records)-1]), line)
	}
	return records
}

func TestRecordsAndTheirSummary(t *testing.T) {
	path := filepath.Join(t.TempDir(), "out")
	picks := func(names ...string) Observation { return Observation{InvokedSkills: names} }
	s := study(t, path, script{
		"neutral": {{Failure: "runtime error: once"}, picks("ocr", "pdf")},
		"wrong":   {picks("pdf"), picks()},
		"none":    {picks()},
		"leaky":   {{InvokedSkills: []string{"ocr"}, ObservedTools: []string{"Web", "Skill", "Bash"}, ObservedCatalog: []string{"pdf", "ocr", "zip"}}},
		"absent":  {{ObservedCatalog: []string{"pdf"}}, {Failure: "no result event: exit 1"}},
	}, []Query{
		{ID: "neutral", Expected: "pdf", Acceptable: []string{"ocr"}}, {ID: "wrong", Expected: "ocr"}, {ID: "none"}, {ID: "leaky", Expected: "ocr"}, {ID: "absent", Expected: "ocr"},
	}, 1)

	records := recordsIn(t, path)
	assert.Nil(t, records[0].Error)
	assert.Equal(t, []string{"pdf", "ocr"}, records[0].ObservedCatalog)
	assert.Equal(t, "tool leak: Bash, Web", *records[3].Error)
	summary := s.Summarize()
	assert.Equal(t, Summary{
		Probes: 10, Scored: 8, Accuracy: 0.75, Misroutes: 0.125, Errors: 4,
		Recall:   []Recall{{"ocr", 2, 4, 0.5}, {"pdf", 2, 2, 1}},
		Mistakes: []Mistake{{"ocr", NoSkill, 1}, {"ocr", "pdf", 1}},
		Leaks:    []Count{{"residency leak: zip", 2}, {"tool leak: Bash, Web", 2}},
		Failures: []Count{{"catalog not resident: ocr", 1}, {"no result event: exit 1", 1}},
	}, summary)
	assert.Len(t, summary.Missed(Thresholds{0.8, 0.8, 0.1, 0}), 4)
	assert.Empty(t, summary.Missed(Thresholds{0.75, 0.5, 0.125, 0.4}))
}

func TestARunThatIsCutAnywhereEndsWithEachRecordOnce(t *testing.T) {
	path, queries := filepath.Join(t.TempDir(), "out"), []Query{{ID: "a", Text: "merge", Expected: "pdf"}, {ID: "b", Text: "sing"}}
	study(t, path, Keyword(catalog), queries, 1)
	whole, err := os.ReadFile(path)
	require.NoError(t, err)
	firstLine := strings.IndexByte(string(whole), '\n') + 1
	for _, cut := range []int{0, 3, firstLine - 1, firstLine, firstLine + 200, len(whole) - 1, len(whole)} {
		require.NoError(t, os.WriteFile(path, whole[:cut], 0o600))
		assert.InDelta(t, 1, study(t, path, Keyword(catalog), queries, 3).Summarize().Accuracy, 0)
		var keys []string
		for _, r := range recordsIn(t, path) {
			keys = append(keys, fmt.Sprint(r.QueryID, r.Attempt))
		}
		assert.ElementsMatch(t, []string{"a1", "a2", "b1", "b2"}, keys, cut)
	}
}

func TestOnlyProbesWithAnErrorAreMadeAgain(t *testing.T) {
	path, queries := filepath.Join(t.TempDir(), "out"), []Query{{ID: "a"}, {ID: "b"}}
	study(t, path, script{"a": {{Reasoning: "first"}}, "b": {{Failure: "runtime error: busy"}}}, queries, 1)
	study(t, path, script{"b": {{Reasoning: "second"}}}, queries, 1)
	var told []string
	for _, r := range recordsIn(t, path) {
		told = append(told, r.QueryID+" "+r.Reasoning)
	}
	assert.Equal(t, []string{"a first", "a first", "b second", "b second"}, told)
}

func TestAFileOfAnythingElseIsLeftAsItIs(t *testing.T) {
	path, queries := filepath.Join(t.TempDir(), "out"), []Query{{ID: "a"}}
	study(t, path, Keyword(catalog), queries, 1)
	_, err := Open(path, Keyword(catalog), catalog, []Query{{ID: "b"}})
	require.ErrorContains(t, err, "other queries")
	_, err = Open(path, script{}, catalog, queries)
	require.ErrorContains(t, err, "another agent")
	assert.Len(t, recordsIn(t, path), 2)

	first, err := Open(path, Keyword(catalog), catalog, queries)
	require.NoError(t, err)
	_, err = Open(path, Keyword(catalog), catalog, queries)
	require.ErrorContains(t, err, "another run is writing")
	require.NoError(t, first.Close())

	const theirs = `{"query_id":"a","text":"x"}`
	require.NoError(t, os.WriteFile(path, []byte(theirs), 0o600))
	_, err = Open(path, Keyword(catalog), catalog, queries)
	require.ErrorContains(t, err, "line 1 is no record")
	left, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.JSONEq(t, theirs, string(left))
}

func TestARetryKeepsWhatTheFailedTryDid(t *testing.T) {
	path, denied := filepath.Join(t.TempDir(), "out"), []Host{{Host: "far.test"}}
	study(t, path, script{"a": {{Failure: "timeout", ChangedFiles: []string{"planted"}, Hosts: denied, CostUSD: new(1.0)}, {CostUSD: new(2.0)}}}, []Query{{ID: "a"}}, 1)
	first := recordsIn(t, path)[0]
	assert.Nil(t, first.Error)
	assert.Equal(t, []string{"planted"}, first.ChangedFiles)
	assert.Equal(t, denied, first.Hosts)
	assert.Equal(t, new(3.0), first.CostUSD)
}

func TestARunThatIsDeclinedLosesNoRecord(t *testing.T) {
	path, queries, failing := filepath.Join(t.TempDir(), "out"), []Query{{ID: "a"}}, script{"a": {{Failure: "runtime error: busy"}}}
	study(t, path, failing, queries, 1)
	declined, err := Open(path, failing, catalog, queries)
	require.NoError(t, err)
	require.NoError(t, declined.Close())
	assert.Len(t, recordsIn(t, path), 2)
}
