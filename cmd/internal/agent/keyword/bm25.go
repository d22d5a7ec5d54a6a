package keyword

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"

	"a13n-sandbox/cmd/internal/agent/skill"
)

// BM25's two parameters.
const k1, b = 1.5, 0.75

// stopWords are Lucene's English ones, and then pronouns.
const stopWords = `a an and are as at be but by for if in into is it no not of on or such that the their then there these they this to was will with
he her hers herself him himself his its itself me mine my myself our ours ourselves she theirs them themselves we you your yours yourself yourselves`

var (
	token   = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[\pL\pN]+(\.[\pL\pN]+)*[+#]*`) })
	stopped = sync.OnceValue(func() []string { return slices.Sorted(strings.FieldsSeq(stopWords)) })
)

func tokens(text string) []string {
	return slices.DeleteFunc(token().FindAllString(strings.ToLower(text), -1), func(word string) bool {
		_, found := slices.BinarySearch(stopped(), word)
		return found
	})
}

// An index has, for each term, what it adds to the score of each skill whose description holds it.
type index struct {
	size     int
	postings map[string][]posting
}

type posting struct {
	skill int
	score float64
}

func newIndex(skills []skill.Skill) index {
	x := index{len(skills), map[string][]posting{}}
	counts, lengths, total := make([]map[string]float64, x.size), make([]float64, x.size), 0.0
	for i, s := range skills {
		counts[i] = map[string]float64{}
		for _, term := range tokens(s.Description) {
			if counts[i][term]++; counts[i][term] == 1 {
				x.postings[term] = append(x.postings[term], posting{skill: i})
			}
			lengths[i]++
		}
		total += lengths[i]
	}
	meanLength := total / float64(x.size)
	for term, postings := range x.postings {
		holders := float64(len(postings))
		idf := math.Log(1 + (float64(x.size)-holders+0.5)/(holders+0.5))
		for i, p := range postings {
			tf := counts[p.skill][term]
			postings[i].score = idf * tf / (tf + k1*(1-b+b*lengths[p.skill]/meanLength))
		}
	}
	return x
}

// scores has one for each skill.
func (x index) scores(query string) []float64 {
	scores := make([]float64, x.size)
	for _, term := range tokens(query) {
		for _, p := range x.postings[term] {
			scores[p.skill] += p.score
		}
	}
	return scores
}
