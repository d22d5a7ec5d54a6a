package probe

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// jsonRows reads objects one after another, or an array of them.
func jsonRows(text string) (rows []row, _ error) {
	decoder := json.NewDecoder(strings.NewReader(text))
	isArray := strings.HasPrefix(strings.TrimSpace(text), "[")
	if isArray {
		_, _ = decoder.Token() // the bracket
	}
	line, counted := 1, 0
	advance := func() (rest string) {
		rest = strings.TrimLeft(text[decoder.InputOffset():], ", \t\n")
		line, counted = line+strings.Count(text[counted:len(text)-len(rest)], "\n"), len(text)-len(rest)
		return rest
	}
	for decoder.More() {
		advance()
		r, err := jsonRow(decoder)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		rows = append(rows, row{line, r})
	}
	if rest := strings.TrimSpace(advance()); isArray && rest != "]" || !isArray && rest != "" {
		return nil, fmt.Errorf("line %d: the JSON does not end here, or breaks off", line)
	}
	return rows, nil
}

func jsonRow(decoder *json.Decoder) (map[string]string, error) {
	var object map[string]json.RawMessage
	if err := decoder.Decode(&object); err != nil {
		if _, isOtherValue := errors.AsType[*json.UnmarshalTypeError](err); isOtherValue {
			return nil, errors.New("a query is a JSON object")
		}
		return nil, fmt.Errorf("it is not JSON: %w", err)
	}
	fields := map[string]string{}
	for key, raw := range object {
		field := fieldOf(key)
		if _, taken := fields[field]; field == "" {
			continue
		} else if taken {
			return nil, fmt.Errorf("two keys give the %s", field)
		}
		var (
			text   string
			number json.Number
			list   []string
		)
		switch {
		case json.Unmarshal(raw, &text) == nil:
		case json.Unmarshal(raw, &number) == nil:
			text = number.String()
		case field == acceptableField && json.Unmarshal(raw, &list) == nil:
			text = strings.Join(list, ",")
		default:
			return nil, fmt.Errorf("%q must be text", key)
		}
		if fields[field] = text; strings.ContainsRune(text, 0) {
			return nil, fmt.Errorf("%q has a NUL", key)
		}
	}
	return fields, nil
}
