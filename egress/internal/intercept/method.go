package intercept

import (
	"bytes"
	"encoding/hex"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"a13n-sandbox/egress/internal/policy"
)

// formOverlap is how much of a form is searched again with its next piece. It is longer than any spelling of the _method field's name.
const formOverlap = 128

func errMethodOverride() error {
	return policy.Deny("the request asks the server to take it for another method")
}

// keepMethod refuses a request that names a second method, in any of the places where frameworks look for one.
func keepMethod(out *http.Request) error {
	for name := range out.Header {
		if overridesMethod(name) {
			return errMethodOverride()
		}
	}
	for _, parameter := range strings.FieldsFunc(out.URL.RawQuery, func(r rune) bool { return r == '&' || r == ';' }) {
		name, _, _ := bytes.Cut(decodeLeniently([]byte(parameter)), []byte("="))
		if overridesMethod(string(bytes.Trim(name, "+ []"))) {
			return errMethodOverride()
		}
	}
	// Rack parses a body without a Content-Type as a form.
	kind := strings.ToLower(strings.Join(out.Header["Content-Type"], ","))
	if out.Method == http.MethodPost && out.Body != nil && (kind == "" || strings.Contains(kind, "urlencoded") || strings.Contains(kind, "multipart/")) {
		out.Body = &guardedForm{ReadCloser: out.Body, recent: []byte("&")}
	}
	return nil
}

func overridesMethod(name string) bool {
	return slices.Contains([]string{
		"x-http-method-override", "x-http-method", "x-method-override", "-method", "$httpmethod", "-httpmethod",
	}, foldName(name))
}

// decodeLeniently undoes percent-encoding, and leaves a % that encodes nothing.
func decodeLeniently(text []byte) []byte {
	decoded := make([]byte, 0, len(text))
	for {
		before, after, found := bytes.Cut(text, []byte("%"))
		if decoded = append(decoded, before...); !found {
			return decoded
		}
		if longer, err := hex.AppendDecode(decoded, after[:min(2, len(after))]); err == nil && len(after) >= 2 {
			decoded, text = longer, after[2:]
		} else {
			decoded, text = append(decoded, '%'), after
		}
	}
}

// methodField matches the start of a field named _method, in a URL-encoded form or a multipart one.
var methodField = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`[&;+ ]\[?[_.]method[=\[\]]|(?i:name)\*?=\s*["']?(?i:utf-8'')?[_.]method[\s"';]`)
})

// A guardedForm is a body that breaks off before a field that would name a second method.
type guardedForm struct {
	io.ReadCloser
	recent  []byte
	tripped atomic.Bool
}

func (f *guardedForm) Read(p []byte) (int, error) {
	n, err := f.ReadCloser.Read(p)
	f.recent = append(f.recent, p[:n]...)
	if text := decodeLeniently(f.recent); f.tripped.Load() || bytes.Contains(text, []byte("method")) && methodField().Match(text) {
		f.tripped.Store(true)
		return 0, errMethodOverride()
	}
	f.recent = append(f.recent[:0], f.recent[max(0, len(f.recent)-formOverlap):]...)
	return n, err
}
