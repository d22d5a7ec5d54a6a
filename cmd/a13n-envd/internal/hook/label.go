package hook

import (
	"encoding/json"
	"slices"
	"strings"
)

// maxLabelRunes cuts a label short, since it may quote a whole script or patch.
const maxLabelRunes = 200

// labelMembers are the members of a tool's input that best describe the call, in order of preference.
// They are compared without case and underscores.
var labelMembers = []string{"command", "cmd", "script", "filepath", "path", "absolutepath", "notebookpath", "file", "url", "patch", "patchtext", "input", "description"}

// label joins text, the tool's name and a summary of its input, and omits any that is empty.
func label(text string, tool, input json.RawMessage) string {
	parts := slices.DeleteFunc([]string{text, wordsOf(tool), gistOf(input)}, func(part string) bool { return part == "" })
	var runes []rune
	for word := range strings.FieldsSeq(strings.Join(parts, ": ")) {
		for _, r := range word + " " {
			if runes = append(runes, r); len(runes) > maxLabelRunes+1 {
				return string(runes[:maxLabelRunes]) + "…"
			}
		}
	}
	return strings.TrimSuffix(string(runes), " ")
}

func gistOf(input json.RawMessage) string {
	words := wordsOf(input)
	if words != "" {
		input = json.RawMessage(words) // some agents put JSON in a string
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(input, &members) != nil {
		return words
	}
	byName := map[string]json.RawMessage{}
	for name, value := range members {
		byName[strings.ToLower(strings.ReplaceAll(name, "_", ""))] = value
	}
	for _, name := range labelMembers {
		if words := wordsOf(byName[name]); words != "" {
			return words
		}
	}
	return ""
}

// wordsOf returns a JSON string, or an array of strings joined by spaces. It returns "" for any other value.
func wordsOf(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) == nil {
		return text
	}
	var words []string
	if json.Unmarshal(value, &words) != nil {
		return ""
	}
	return strings.Join(words, " ")
}
