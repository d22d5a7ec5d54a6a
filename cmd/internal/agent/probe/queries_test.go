package probe

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var known = []string{"pdf", "deploy", "ocr"}

func TestQueriesAreTheSameHoweverTheyWereSaved(t *testing.T) {
	want := []Query{{"1", `Merge "a", then b`, "pdf", []string{"ocr", "deploy"}}, {"2", "Two\nlines", "", nil}}
	for _, saved := range []string{
		`{"query_id":"1","text":"Merge \"a\", then b","expected_skill":"pdf","acceptable_skills":["ocr","deploy"]}` + "\n\n" + `{"query_id":2,"text":"Two\nlines","expected_skill":null,"note":[]}`,
		"\ufeff[\r\n" + `{"id":1,"query":"Merge \"a\", then b","expected":"pdf","acceptable":"ocr, deploy"},{"id":2,"query":"Two\nlines","expected":""}` + "\r\n]\r\n",
		"query_id,text,expected_skill,acceptable_skills\n1,\"Merge \"\"a\"\", then b\",pdf,\"ocr,deploy\"\n2,\"Two\nlines\"\n",
		"\ufeffsep=;\r\nOur queries;;;\r\n;;;\r\nQuery ID;Text;Expected skill;Acceptable skills;Owner;\r\n1;\"Merge \"\"a\"\", then b\";Pdf ;ocr | deploy;x;\r\n;;;\r\n2;\"Two\r\nlines\";none;;;\r\n",
		"acceptable_skills\texpected_skill\ttext\tquery_id\r['ocr', 'deploy']\tpdf\t\"Merge \"\"a\"\", then b\"\t1\r\t\t\"Two\rlines\"\t2",
	} {
		got, err := parseQueries([]byte(saved), known)
		require.NoError(t, err, saved)
		assert.Equal(t, want, got, saved)
	}
}

func TestABadQueryIsNamedWithItsCause(t *testing.T) {
	const good, heading = `{"query_id":"a","text":"x","expected_skill":null}` + "\n", "text,expected_skill\n"
	for cause, saved := range map[string]string{
		`line 2: the query_id "a" is on line 1 too`: good + good,
		"line 3: it is not JSON":                    good + "\n{'text': 1}",
		"line 2: the query has no expected_skill":   good + `{"text":"x","expected_skil":"pdf"}`,
		`line 1: "expected_skill" must be text`:     `{"text":"x","expected_skill":["pdf"]}`,
		"breaks off":                                "[" + good,
		"does not end here":                         good + "]" + good,
		`line 2: the catalog has no skill "pfd"`:    heading + "x,pfd\n",
		"line 2: the query has no text":             heading + ",pdf\n",
		"line 3 has more cells":                     heading + "x,\nfirst, then,pdf\n",
		"line 3 has one cell":                       heading + "x,\nExported on Monday\n",
		"line 2: a cell that has a quote":           heading + "say \"x\",pdf\n",
		"line 2 is not UTF-8":                       heading + "caf\xe9,pdf\n",
		"two columns give the text":                 "text,query,expected\n",
		"with the columns text and expected_skill":  "text,skill\nx,pdf\n",
		"has no query":                              heading,
		"workbook":                                  "PK\x03\x04",
	} {
		_, err := parseQueries([]byte(saved), known)
		assert.ErrorContains(t, err, cause)
	}
}

func FuzzQueries(f *testing.F) {
	f.Add([]byte("id;text;expected\n1;x;pdf\n"))
	f.Add([]byte(`[{"text":"x","expected":null}]`))
	f.Fuzz(func(t *testing.T, saved []byte) {
		queries, _ := parseQueries(saved, known)
		for _, q := range queries {
			assert.NotEmpty(t, q.Text)
			assert.Contains(t, append(known, ""), q.Expected)
		}
	})
}
