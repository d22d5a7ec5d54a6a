// Package usertext reads what people save in files and type in flags.
package usertext

import (
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader gives a file's content as UTF-8. A byte order mark says which of UTF-8
// and UTF-16 it is in, and is dropped. Content without one passes as it is.
func NewReader(content io.Reader) io.Reader {
	return transform.NewReader(content, unicode.BOMOverride(transform.Nop))
}

// Decode is [NewReader] for content that has been read.
func Decode(content []byte) []byte {
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), content) // bad UTF-16 becomes U+FFFD, and is no error
	return text
}

// ReadFile is [os.ReadFile] followed by [Decode].
func ReadFile(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	return Decode(content), err
}

// Split returns the items of a list with commas, without the space around them, and leaves out empty ones.
func Split(list string) []string {
	var items []string
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// A List is the value of a flag that may be repeated, each time with a list for [Split].
// It is nil only if the flag was never given.
type List []string

// Set adds the items of list.
func (l *List) Set(list string) error {
	if *l == nil {
		*l = List{}
	}
	*l = append(*l, Split(list)...)
	return nil
}

func (l *List) String() string { return strings.Join(*l, ",") }

// Type names the value in a flag's help.
func (*List) Type() string { return "list" }

// Text is [Decode] for content that must be text. Every line of the result ends in a plain line feed.
func Text(content []byte) (string, error) {
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(Decode(content)))
	number := 0
	for line := range strings.Lines(text) {
		if number++; !utf8.ValidString(line) || strings.ContainsRune(line, 0) {
			return "", fmt.Errorf("line %d is not UTF-8: save the file as UTF-8, or as UTF-16 with a byte order mark", number)
		}
	}
	return text, nil
}
