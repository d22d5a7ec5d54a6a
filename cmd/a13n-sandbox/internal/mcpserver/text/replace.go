package text

import (
	"errors"
	"fmt"
	"strings"
)

// Replace puts replacement in the one place where file has old. In a file whose
// lines all end in CRLF, a bare LF in either stands for CRLF. No other byte changes.
func Replace(file, old, replacement string) (string, error) {
	if lines := strings.Count(file, "\n"); lines > 0 && lines == strings.Count(file, "\r\n") {
		crlf := strings.NewReplacer("\r\n", "\r\n", "\n", "\r\n")
		old, replacement = crlf.Replace(old), crlf.Replace(replacement)
	}
	first := strings.Index(file, old)
	switch last := strings.LastIndex(file, old); {
	case old == "":
		return "", errors.New("the text to replace is empty")
	case first < 0:
		return "", errors.New("the text to replace is not in the file: it must match exactly, white space included")
	case first != last:
		return "", fmt.Errorf("the text to replace occurs more than once, first on line %d and last on line %d: include more of what surrounds it",
			1+strings.Count(file[:first], "\n"), 1+strings.Count(file[:last], "\n"))
	}
	return file[:first] + replacement + file[first+len(old):], nil
}
