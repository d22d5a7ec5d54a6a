package policy

import (
	"crypto/sha256"
	_ "embed"
	"fmt"
	"slices"
	"strings"
)

// PlaceholderMark is in every placeholder.
const PlaceholderMark = "a13n_"

// minAfterPrefix keeps a short value, which may start like a token by chance, from showing in its placeholder.
const minAfterPrefix = 16

//go:embed token_prefixes.txt
var tokenPrefixes string

// newPlaceholder is the same in every Session, whenever that gets the secret, so that files which hold it outlast
// a restart, a rollback and a fork. The revision sets a secret that is added again apart from a retired one.
func (p *Policy) newPlaceholder(secret Secret) string {
	revision := uint64(1)
	if slices.ContainsFunc(p.retired, func(retired string) bool { return strings.HasSuffix(retired, "_"+secret.Env) }) {
		revision = p.revision
	}
	digest := sha256.Sum256(fmt.Appendf(nil, "%d %s", revision, secret.Env))
	return fmt.Sprintf("%s%s%x_%s", knownPrefix(secret.Value), PlaceholderMark, digest[:4], secret.Env)
}

// knownPrefix returns the longest of tokenPrefixes that starts value, or "".
func knownPrefix(value string) (longest string) {
	for line := range strings.Lines(tokenPrefixes) {
		listed, _, _ := strings.Cut(line, "#")
		for prefix := range strings.FieldsSeq(listed) {
			if rest, ok := strings.CutPrefix(value, prefix); ok && len(rest) >= minAfterPrefix && len(prefix) > len(longest) {
				longest = prefix
			}
		}
	}
	return longest
}
