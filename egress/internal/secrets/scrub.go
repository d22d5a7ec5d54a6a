package secrets

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// minEncoded is the shortest value whose base64 would not turn up by chance.
const minEncoded = 8

// spellings returns value in the forms in which servers commonly echo it.
func spellings(value string) []string {
	quoted, _ := json.Marshal(value) // Any string can be marshalled.
	inJSON := string(quoted[1 : len(quoted)-1])
	forms := []string{
		value, url.QueryEscape(value), url.PathEscape(value),
		inJSON, strings.ReplaceAll(inJSON, "/", `\/`), strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(value),
	}
	if trimmed := strings.TrimSpace(value); trimmed != "" {
		forms = append(forms, trimmed) // as a header delivers it
	}
	if len(value) >= minEncoded {
		// Within longer base64, the characters that value alone decides depend
		// on its offset modulo three.
		for offset := range 3 {
			encoded := base64.StdEncoding.EncodeToString(append(make([]byte, offset), value...))
			forms = append(forms, encoded[(offset*8+5)/6:(offset+len(value))*8/6])
		}
	}
	slices.Sort(forms)
	return slices.Compact(forms)
}

type swap struct {
	secret      []byte
	replacement string
}

// A Scrubber replaces secrets by their placeholders: the leftmost first, and
// of those the longest.
type Scrubber struct{ swaps []swap }

// Hiding returns a Scrubber for a value that has no placeholder.
func Hiding(value string) *Scrubber {
	s := new(Scrubber)
	for _, form := range spellings(value) {
		s.swaps = append(s.swaps, swap{[]byte(form), "*"})
	}
	return s
}

// IsIdle reports whether there is nothing to look for.
func (s *Scrubber) IsIdle() bool { return len(s.swaps) == 0 }

// KeepingLength returns a scrubber that writes an asterisk for each byte of a
// secret, for bodies whose length has been promised.
func (s *Scrubber) KeepingLength() *Scrubber {
	masks := make([]swap, len(s.swaps))
	for i, w := range s.swaps {
		masks[i] = swap{w.secret, strings.Repeat("*", len(w.secret))}
	}
	return &Scrubber{masks}
}

// Bytes returns a scrubbed copy of text.
func (s *Scrubber) Bytes(text []byte) []byte {
	clean, _ := s.scrub(nil, text, true)
	return clean
}

// Header returns a scrubbed copy of header, less any field with a secret in its name.
func (s *Scrubber) Header(header http.Header) http.Header {
	clean := make(http.Header, len(header))
	for name, values := range header {
		lower := bytes.ToLower([]byte(name))
		if slices.ContainsFunc(s.swaps, func(w swap) bool {
			return len(w.secret) <= len(lower) && bytes.Contains(lower, bytes.ToLower(w.secret))
		}) {
			continue
		}
		for _, value := range values {
			clean[name] = append(clean[name], string(s.Bytes([]byte(value))))
		}
	}
	return clean
}

// scrub appends text to dst, scrubbed. Unless text is the last, it leaves out
// and returns an ending that more text could turn into a secret.
func (s *Scrubber) scrub(dst, text []byte, last bool) (clean, undecided []byte) {
	// next[i] is where swap i next matches, in full or up to the end of text.
	next := make([]int, len(s.swaps))
	for i := range next {
		next[i] = -1
	}
	for done := 0; ; {
		at, found := len(text), swap{}
		for i, w := range s.swaps {
			if next[i] < done {
				next[i] = done + index(text[done:], w.secret, !last)
			}
			if next[i] < at || next[i] == at && len(w.secret) > len(found.secret) {
				at, found = next[i], w
			}
		}
		dst = append(dst, text[done:at]...)
		if done = at + len(found.secret); at == len(text) || done > len(text) {
			return dst, text[at:]
		}
		dst = append(dst, found.replacement...)
	}
}

// index returns where secret starts in text, or len(text). With partial, it
// also counts a start that the end of text cuts short.
func index(text, secret []byte, partial bool) int {
	if i := bytes.Index(text, secret); i >= 0 {
		return i
	}
	for i := max(0, len(text)-len(secret)+1); partial && i < len(text); i++ {
		if text[i] == secret[0] && bytes.HasPrefix(secret, text[i:]) {
			return i
		}
	}
	return len(text)
}

// A Stream scrubs text that comes in pieces. It holds back only what may be
// the start of a secret; as no secret holds a newline, a whole line never waits.
type Stream struct {
	scrubber    *Scrubber
	held, clean []byte
}

// NewStream returns a stream at the start of a text.
func (s *Scrubber) NewStream() *Stream { return &Stream{scrubber: s} }

// Next takes a piece and returns what can be passed on, which is valid until
// the next call. After the last piece, the stream starts on a new text.
func (s *Stream) Next(piece []byte, last bool) []byte {
	if len(s.held) > 0 {
		s.held = append(s.held, piece...)
		piece = s.held
	}
	s.clean, piece = s.scrubber.scrub(s.clean[:0], piece, last)
	s.held = append(s.held[:0], piece...)
	return s.clean
}

// Copy scrubs src into dst, with one write for each read. If src fails, what
// was held back is dropped.
func (s *Scrubber) Copy(dst io.Writer, src io.Reader) error {
	if s.IsIdle() {
		_, err := io.Copy(dst, src)
		return err
	}
	stream, buffer := s.NewStream(), make([]byte, 32<<10)
	for {
		n, readErr := src.Read(buffer)
		if clean := stream.Next(buffer[:n], readErr == io.EOF); len(clean) > 0 {
			if _, err := dst.Write(clean); err != nil {
				return err
			}
		}
		if readErr == io.EOF {
			return nil
		} else if readErr != nil {
			return readErr
		}
	}
}
