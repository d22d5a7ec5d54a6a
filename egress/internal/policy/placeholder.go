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

// minAfterPrefix is how many bytes must follow a known prefix for it to be copied into the placeholder.
// A short value could start like a token by chance, and be revealed.
const minAfterPrefix = 16

//go:embed token_prefixes.txt
var tokenPrefixes string

// newPlaceholder returns the same placeholder for a secret in every Session, so that files which hold it stay valid after
// a restart, a rollback and a fork. A secret that is removed and added again gets a new one, derived from the revision.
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
