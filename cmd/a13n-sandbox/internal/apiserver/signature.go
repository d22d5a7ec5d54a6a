package apiserver

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/fleet"
)

// maxSignedBytes bounds what is hashed once for every sandbox.
const maxSignedBytes = 8 << 10

// A signature is that of a file's URL. Its sum covers the text before a token, the token, and the text after.
type signature struct {
	sum, before, after string
	hasExpired         bool
}

func signatureOf(r *http.Request) signature {
	query, operation := r.URL.Query(), "read"
	if r.Method == http.MethodPost {
		operation = "write"
	}
	// A "+" of base64 that was not escaped reads as a space.
	s := signature{sum: strings.ReplaceAll(query.Get("signature"), " ", "+"), before: query.Get("path") + ":" + operation + ":" + query.Get("username") + ":"}
	if query.Has("signature_expiration") {
		until, err := strconv.ParseInt(query.Get("signature_expiration"), 10, 64)
		s.after, s.hasExpired = ":"+query.Get("signature_expiration"), err != nil || until < time.Now().Unix()
	}
	return s
}

func (s signature) isBy(token string) bool {
	sum := sha256.Sum256([]byte(s.before + token + s.after))
	return equal(s.sum, "v1_"+base64.RawStdEncoding.EncodeToString(sum[:]))
}

// signer returns the sandbox whose token has signed the URL. The SDKs leave its ID out, so each is tried.
func (s *server) signer(r *http.Request, id string) (*fleet.Member, error) {
	// The signature covers the account in the URL, and no other.
	r.Header.Del("Authorization")
	signed := signatureOf(r)
	for _, m := range s.fleet.All() {
		if len(r.URL.RawQuery) > maxSignedBytes || cmp.Or(id, m.ID) != m.ID || !signed.isBy(m.Lease().AccessToken) {
			continue
		} else if signed.hasExpired {
			return nil, problemf(http.StatusUnauthorized, "signature is already expired")
		}
		return m, nil
	}
	return nil, problemf(http.StatusUnauthorized, "invalid signature")
}
