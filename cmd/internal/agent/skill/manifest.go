package skill

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"a13n-sandbox/proto/usertext"
)

const (
	maxNameLength       = 128
	maxFrontMatterBytes = 64 << 10
)

// parseManifest takes the name and description from saved, and returns that as UTF-8 with plain line ends.
func (s *Skill) parseManifest(saved []byte) ([]byte, error) {
	text, err := usertext.Text(saved)
	if err != nil {
		return nil, err
	}
	text = strings.TrimLeft(text, " \t\n")
	var (
		front  bytes.Buffer
		fences int
	)
	for line := range strings.Lines(text) {
		if strings.TrimSpace(line) == "---" {
			line = "\n" // so that YAML counts lines as the file does
			fences++
		}
		if fences != 1 {
			break
		} else if front.WriteString(line); front.Len() > maxFrontMatterBytes {
			return nil, fmt.Errorf("its front matter is longer than %d bytes", maxFrontMatterBytes)
		}
	}
	if fences < 2 {
		return nil, errors.New("it must start with front matter: a line of ---, a name and a description, and another line of ---")
	}
	var fields struct{ Name, Description string }
	if err := yaml.Unmarshal(front.Bytes(), &fields); err != nil {
		return nil, fmt.Errorf("its front matter is not YAML with a name and a description as text; put quotes around a value that has \": \" in it (%w)", err)
	}
	s.Name, s.Description = strings.TrimSpace(fields.Name), strings.TrimSpace(fields.Description)
	switch {
	case s.Name == "":
		return nil, errors.New("its front matter has no name")
	case s.Description == "":
		return nil, errors.New("its front matter has no description")
	case s.Name[0] == '.' || strings.ContainsAny(s.Name, `/\`) || strings.ContainsFunc(s.Name, func(r rune) bool { return !unicode.IsPrint(r) }):
		return nil, fmt.Errorf("the name %.128q cannot be a folder's: it has a slash, a dot at its start, or what cannot be printed", s.Name)
	case utf8.RuneCountInString(s.Name) > maxNameLength:
		return nil, fmt.Errorf("its name is longer than %d characters", maxNameLength)
	default:
		return []byte(text), nil
	}
}
