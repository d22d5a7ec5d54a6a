// Package probe measures which skill an agent picks for each of a list of queries.
package probe

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/proto/usertext"
)

const (
	maxQueryFileBytes = 64 << 20
	// maxQueryBytes leaves a query short enough to be one argument.
	maxQueryBytes = 100 << 10
)

// A Query is what a user might say, and the skill that should answer.
type Query struct {
	ID   string
	Text string
	// Expected is empty if no skill should be picked.
	Expected string
	// Acceptable skills count neither for nor against.
	Acceptable []string
}

// A row is a Query as a file spells it. A field that it lacks is not in the map.
type row struct {
	line   int
	fields map[string]string
}

const (
	idField         = "query_id"
	textField       = "text"
	expectedField   = "expected_skill"
	acceptableField = "acceptable_skills"
)

// fieldOf returns the field that a key or a column's heading means, or "".
func fieldOf(heading string) string {
	switch strings.Join(strings.FieldsFunc(strings.ToLower(heading), func(r rune) bool { return r < 'a' || r > 'z' }), "") {
	case "queryid", "id":
		return idField
	case "text", "query", "querytext", "prompt":
		return textField
	case "expectedskill", "expected":
		return expectedField
	case "acceptableskills", "acceptableskill", "acceptable":
		return acceptableField
	default:
		return ""
	}
}

// ReadQueries reads JSON lines, a JSON array or CSV. Each skill that a query names must be among names.
func ReadQueries(path string, names []string) ([]Query, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	saved, err := io.ReadAll(io.LimitReader(file, maxQueryFileBytes+1))
	if err != nil {
		return nil, err
	}
	queries, err := parseQueries(saved, names)
	if err != nil {
		return nil, fmt.Errorf("%q: %w", path, err)
	}
	return queries, nil
}

func parseQueries(saved []byte, names []string) (queries []Query, _ error) {
	if len(saved) > maxQueryFileBytes {
		return nil, fmt.Errorf("it is longer than %s", quantity.FormatSize(maxQueryFileBytes))
	} else if start := string(saved[:min(len(saved), 4)]); start == "PK\x03\x04" || start == "\xd0\xcf\x11\xe0" {
		return nil, errors.New("it is a workbook: save it as CSV in UTF-8")
	}
	text, err := usertext.Text(saved)
	if err != nil {
		return nil, err
	}
	readRows := csvRows
	if strings.IndexAny(strings.TrimSpace(text), "{[") == 0 {
		readRows = jsonRows
	}
	rows, err := readRows(text)
	if err != nil {
		return nil, err
	} else if len(rows) == 0 {
		return nil, errors.New("it has no query")
	}
	catalog, lines := map[string]string{}, map[string]int{}
	for _, name := range names {
		catalog[strings.ToLower(name)] = name
	}
	for i, r := range rows {
		q, err := r.query(i+1, catalog)
		if first, taken := lines[q.ID]; err == nil && taken {
			err = fmt.Errorf("the %s %.64q is on line %d too", idField, q.ID, first)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", r.line, err)
		}
		lines[q.ID], queries = r.line, append(queries, q)
	}
	return queries, nil
}

// query takes catalog by names in lower case, since a spreadsheet capitalizes a cell by itself.
func (r row) query(number int, catalog map[string]string) (q Query, err error) {
	q.ID, q.Text = strings.TrimSpace(r.fields[idField]), strings.TrimSpace(r.fields[textField])
	if q.ID == "" {
		q.ID = fmt.Sprint("query-", number)
	}
	expected, says := r.fields[expectedField]
	switch expected = strings.TrimSpace(expected); {
	case q.Text == "":
		return q, fmt.Errorf("the query has no %s", textField)
	case len(q.Text) > maxQueryBytes:
		return q, fmt.Errorf("the query is longer than %s", quantity.FormatSize(maxQueryBytes))
	case !says:
		return q, fmt.Errorf("the query has no %s: give null if none should be picked", expectedField)
	}
	if q.Expected, err = skillNamed(expected, catalog); err != nil {
		return q, err
	}
	for name := range strings.FieldsFuncSeq(r.fields[acceptableField], func(r rune) bool { return strings.ContainsRune(",;|\n[]\"'", r) }) {
		name, err := skillNamed(strings.TrimSpace(name), catalog)
		if err != nil {
			return q, err
		} else if name != "" && name != q.Expected {
			q.Acceptable = append(q.Acceptable, name)
		}
	}
	return q, nil
}

// skillNamed returns "" for the words that people write for no skill.
func skillNamed(written string, catalog map[string]string) (string, error) {
	lower := strings.ToLower(written)
	if name, found := catalog[lower]; found || slices.Contains([]string{"", "null", "none", "-", "n/a", "na", NoSkill}, lower) {
		return name, nil
	}
	return "", fmt.Errorf("the catalog has no skill %.128q", written)
}

func digestOf[T []Query | []string](value T) string {
	text, _ := json.Marshal(value) // strings alone cannot fail
	return fmt.Sprintf("%x", sha256.Sum256(text))
}
