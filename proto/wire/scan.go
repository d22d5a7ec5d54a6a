package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json/jsontext"
)

// A scanner walks one JSON text. It rejects duplicate names and invalid UTF-8,
// and never recurses, however deep the text is.
type scanner struct {
	jsontext.Decoder
	text   []byte
	source bytes.Buffer // jsontext reads a Buffer in place
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

// scan hands text to read, and then checks that nothing follows what it read.
func scan(text []byte, read func(*scanner) error) error {
	s, _ := scanners.Get().(*scanner)
	s.reset(text)
	defer func() {
		s.reset(nil)
		scanners.Put(s)
	}()
	if err := read(s); err != nil {
		return err
	}
	if len(bytes.Trim(text[s.InputOffset():], " \t\r\n")) > 0 {
		return errors.New("more follows the first JSON value")
	}
	return nil
}

func (s *scanner) reset(text []byte) {
	s.text, s.source = text, *bytes.NewBuffer(text)
	s.Reset(&s.source)
}

// raw returns the next value as a slice of the text.
func (s *scanner) raw() ([]byte, error) {
	value, err := s.ReadValue()
	if err != nil {
		return nil, syntaxError(err)
	}
	end := int(s.InputOffset())
	return s.text[end-len(value) : end : end], nil
}

// members calls read with each name of the next object. read consumes the value.
func (s *scanner) members(read func(name []byte) error) error {
	return s.container('{', '}', "an object", func() error {
		name, err := s.string()
		if err != nil {
			return err
		}
		return read(name)
	})
}

// items calls read for each item of the next array.
func (s *scanner) items(read func() error) error { return s.container('[', ']', "an array", read) }

func (s *scanner) container(opening, closing jsontext.Kind, what string, read func() error) error {
	token, err := s.ReadToken()
	if err != nil {
		return syntaxError(err)
	}
	if token.Kind() != opening {
		return fmt.Errorf("must be %s", what)
	}
	for s.PeekKind() != closing {
		if err := read(); err != nil {
			return err
		}
	}
	_, err = s.ReadToken()
	return syntaxError(err)
}

// string returns the next string's bytes, which may be a slice of the text.
func (s *scanner) string() ([]byte, error) {
	quoted, err := s.raw()
	if err != nil {
		return nil, err
	}
	return unquote(quoted)
}

func unquote(quoted []byte) ([]byte, error) {
	switch {
	case len(quoted) == 0 || quoted[0] != '"':
		return nil, errors.New("must be a string")
	case bytes.IndexByte(quoted, '\\') < 0:
		return quoted[1 : len(quoted)-1], nil
	default:
		return jsontext.AppendUnquote(nil, quoted)
	}
}

// syntaxError words a scanner's error by its offset: the text may hold a secret.
func syntaxError(err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		return fmt.Errorf("invalid JSON at byte %d: %w", syntax.ByteOffset, syntax.Err)
	}
	if errors.Is(err, io.EOF) {
		return errors.New("invalid JSON: the text is empty")
	}
	return err
}

// excerpt quotes the start of a name that a peer chose, for an error message.
func excerpt[T string | []byte](name T) string {
	const limit = 64
	if len(name) > limit {
		return strconv.Quote(string(name[:limit])) + "…"
	}
	return strconv.Quote(string(name))
}
