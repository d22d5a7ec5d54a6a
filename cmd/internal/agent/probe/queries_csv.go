package probe

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// csvRows reads what follows the heading. That is the first line to name the two needed columns, and it tells the separator.
func csvRows(text string) ([]row, error) {
	rest, number := text, 0
	for line := range strings.Lines(text) {
		rest, number = rest[len(line):], number+1
		for _, separator := range ",;\t|" {
			headings, _ := newCSV(line, separator).Read()
			if columns := columnsOf(headings); slices.Contains(columns, textField) && slices.Contains(columns, expectedField) {
				return readCSV(newCSV(rest, separator), columns, number)
			}
		}
	}
	return nil, fmt.Errorf("it is neither JSON lines, nor CSV with the columns %s and %s", textField, expectedField)
}

func newCSV(text string, separator rune) *csv.Reader {
	reader := csv.NewReader(strings.NewReader(text))
	// With tabs between the cells, trimming would drop the empty ones.
	reader.Comma, reader.FieldsPerRecord, reader.TrimLeadingSpace = separator, -1, separator != '\t'
	return reader
}

// columnsOf returns each heading's field, without the empty headings at the end.
func columnsOf(headings []string) (columns []string) {
	for len(headings) > 0 && strings.TrimSpace(headings[len(headings)-1]) == "" {
		headings = headings[:len(headings)-1]
	}
	for _, heading := range headings {
		columns = append(columns, fieldOf(heading))
	}
	return columns
}

func readCSV(reader *csv.Reader, columns []string, headingLine int) (rows []row, _ error) {
	for i, field := range columns {
		if field != "" && slices.Contains(columns[:i], field) {
			return nil, fmt.Errorf("line %d: two columns give the %s", headingLine, field)
		}
	}
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return rows, nil
		} else if failure, ok := errors.AsType[*csv.ParseError](err); ok {
			return nil, fmt.Errorf("line %d: a cell that has a quote must stand in quotes, with that quote doubled", headingLine+failure.StartLine)
		}
		line, _ := reader.FieldPos(0)
		r := row{headingLine + line, map[string]string{expectedField: ""}}
		switch {
		case strings.TrimSpace(strings.Join(cells, "")) == "", slices.Equal(columnsOf(cells), columns):
			continue // blank, or the heading again
		case len(columnsOf(cells)) > len(columns):
			return nil, fmt.Errorf("line %d has more cells than the heading: put quotes around a text that has %q in it", r.line, reader.Comma)
		case len(cells) == 1:
			return nil, fmt.Errorf("line %d has one cell, and so is no query: remove it, or add %q for no skill", r.line, reader.Comma)
		}
		for i, cell := range cells[:min(len(cells), len(columns))] {
			r.fields[columns[i]] = cell
		}
		rows = append(rows, r)
	}
}
