package hook

import (
	"encoding/json"
	"slices"
	"strings"
)

// maxLabelRunes keeps a script or a patch to its start.
const maxLabelRunes = 200

// telling are the members of a tool's input that say most about the call, best first. They are compared without case and underscores.
var telling = []string{"command", "cmd", "script", "filepath", "path", "absolutepath", "notebookpath", "file", "url", "patch", "patchtext", "input", "description"}

// label joins those of text, the tool's name and the gist of its input that there are.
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
	for _, name := range telling {
		if words := wordsOf(byName[name]); words != "" {
			return words
		}
	}
	return ""
}

// wordsOf takes a string or an array of them.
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
