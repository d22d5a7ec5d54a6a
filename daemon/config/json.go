package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"a13n-sandbox/proto/usertext"
)

// readJSON reads a document that came from source.
func (t table) readJSON(document []byte, source string) (layer, error) {
	root, err := parseDocument(lowerLiterals(usertext.Decode(document)))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", source, err)
	}
	if root.kind != '{' {
		return nil, fmt.Errorf("%s: must hold a JSON object", source)
	}
	return t.readObject(root, "", " in "+source)
}

// readObject reads the settings whose keys start with prefix. where follows a key in messages.
func (t table) readObject(in input, prefix, where string) (layer, error) {
	members, err := in.members()
	if err != nil {
		return nil, err
	}
	var l layer
	for _, m := range members {
		key := prefix + m.name
		s := t.find(func(s *setting) bool { return s.key != "" && s.key == key })
		group := t.under(key + ".")
		if s != nil {
			l = append(l, entry{s, key + where, m.value})
		}
		switch {
		case s == nil && group == nil:
			return nil, fmt.Errorf("unknown key %s%s; %s", quoteName(key), where, t.suggest(key, (*setting).keyName))
		case strings.Contains(m.name, "."):
			return nil, fmt.Errorf(`%s%s: a dot stands for nesting, so write a.b as {"a": {"b": …}}`, key, where)
		case group == nil:
		case m.value.kind == 'n':
			for _, s := range group {
				l = append(l, entry{s, key + where, m.value})
			}
		case m.value.kind != '{':
			return nil, fmt.Errorf("%s%s: must be an object, with keys such as %s", key, where, group[0].key[len(key)+1:])
		default:
			nested, err := t.readObject(m.value, key+".", where)
			if err != nil {
				return nil, err
			}
			l = append(l, nested...)
		}
	}
	return l, nil
}

func (t table) under(prefix string) table {
	var group table
	for _, s := range t {
		if strings.HasPrefix(s.key, prefix) {
			group = append(group, s)
		}
	}
	return group
}

// lowerLiterals rewrites True and FALSE in place, and leaves strings alone.
func lowerLiterals(document []byte) []byte {
	inString := false
	for i := 0; i < len(document); i++ {
		switch c := document[i]; {
		case c == '"':
			inString = !inString
		case inString && c == '\\':
			i++
		case !inString && 'A' <= c && c <= 'Z':
			document[i] += 'a' - 'A'
		}
	}
	return document
}

// parseDocument checks the syntax of all of document.
func parseDocument(document []byte) (input, error) {
	decoder := jsontext.NewDecoder(bytes.NewBuffer(document))
	root, err := readInput(decoder)
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return root, fmt.Errorf("%s: %w", position(document, int(syntax.ByteOffset)), syntaxCause(syntax))
	}
	if errors.Is(err, io.EOF) {
		return root, errors.New("is empty; {} stands for no settings")
	}
	if rest := bytes.TrimLeft(document[decoder.InputOffset():], " \t\r\n"); err == nil && len(rest) > 0 {
		err = fmt.Errorf("%s: more follows the first JSON value", position(document, len(document)-len(rest)))
	}
	return root, err
}

// syntaxCause leaves out the text around a fault, which could be a secret.
func syntaxCause(syntax *jsontext.SyntacticError) error {
	switch {
	case errors.Is(syntax.Err, jsontext.ErrDuplicateName):
		return fmt.Errorf("key %s is given twice", quoteName(syntax.JSONPointer.LastToken()))
	case errors.Is(syntax.Err, io.ErrUnexpectedEOF):
		return errors.New("the JSON ends before its last bracket or quote")
	default:
		return fmt.Errorf("invalid JSON, which is UTF-8 with double quotes, no comments and no trailing commas: %w", syntax.Err)
	}
}

func position(document []byte, offset int) string {
	before := document[:min(offset, len(document))]
	line := before[bytes.LastIndexByte(before, '\n')+1:]
	return fmt.Sprintf("line %d, column %d", bytes.Count(before, []byte("\n"))+1, utf8.RuneCount(line)+1)
}

func readInput(decoder *jsontext.Decoder) (input, error) {
	value, err := decoder.ReadValue()
	kind := value.Kind()
	if err == nil && kind == '"' {
		value, err = jsontext.AppendUnquote(nil, value)
	}
	return input{string(value), kind}, err
}

// children returns an array's items, or an object's names and values in turn.
func (in input) children() ([]input, error) {
	decoder := jsontext.NewDecoder(bytes.NewBufferString(in.text))
	_, err := decoder.ReadToken()
	var children []input
	for err == nil && decoder.PeekKind() != ']' && decoder.PeekKind() != '}' {
		var child input
		child, err = readInput(decoder)
		children = append(children, child)
	}
	return children, err
}

func (in input) items() ([]input, error) {
	if in.kind != '[' {
		return nil, errors.New("must be an array")
	}
	return in.children()
}

type member struct {
	name  string
	value input
}

func (in input) members() ([]member, error) {
	if in.kind != '{' {
		return nil, errors.New("must be an object")
	}
	children, err := in.children()
	members := make([]member, len(children)/2)
	for i := range members {
		members[i] = member{children[2*i].text, children[2*i+1]}
	}
	return members, err
}
