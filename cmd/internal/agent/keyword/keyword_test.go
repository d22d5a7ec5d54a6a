package keyword

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"a13n-sandbox/cmd/internal/agent/skill"
)

var catalog = []skill.Skill{
	{Name: "pdf-tools", Description: "Extract text and tables from PDF files"},
	{Name: "pdf", Description: "Merge or split PDF files"},
	{Name: "deploy", Description: "Deploy a Node.js service to the cloud"},
}

func TestTokens(t *testing.T) {
	assert.Equal(t, []string{"c++", "c#", "snake", "case", "v1.2", "re", "run"}, tokens("C++ c# snake_case v1.2. re-run"))
	assert.Equal(t, []string{"i", "told", "us", "größe", "x", "y"}, tokens("I told them to us: Größe x..y"))
	assert.Len(t, stopped(), 33+26)
}

func TestScores(t *testing.T) {
	for query, want := range map[string][]float64{
		"extract the tables": {0.6953, 0, 0},
		"split my files":     {0.1666, 0.6202, 0},
		"files":              {0.1666, 0.2009, 0},
		"files files":        {0.3332, 0.4018, 0},
		"ship node.js":       {0, 0, 0.4193},
	} {
		assert.InDeltaSlice(t, want, newIndex(catalog).scores(query), 0.0001, query)
	}
}

func TestANameComesBeforeAnyScore(t *testing.T) {
	picker := New(append(catalog, skill.Skill{Name: "ship", Description: "the"}, skill.Skill{Name: "sail", Description: "Deploy a Node.js service to the cloud"}))
	for query, want := range map[string]string{
		"use PDF tools":                  "pdf-tools",
		"a pdf, then pdf-tools":          "pdf-tools",
		"extract tables from (pdf)":      "pdf",
		"sail or ship":                   "sail",
		"pdf toolset":                    "pdf",
		"épdf _ship ship-it ship2 cloud": "deploy",
		"split my files":                 "pdf",
		"the weather":                    "",
		"":                               "",
	} {
		assert.Equal(t, want, picker.Pick(query), query)
	}
}
