package policy

import (
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestAPlaceholderShowsOnlyAKnownPrefixOfItsValue(t *testing.T) {
	placeholderOf := func(value string) string {
		p, err := New(&eipv1.EgressPolicy{Destinations: allow("ok.test"), Secrets: secret("T", value, "ok.test")}, Bounds{})
		require.NoError(t, err)
		return p.Secrets()[0].Placeholder
	}
	// Users' files hold placeholders, so this value must stay from one release to the next.
	const rest, plain = "0123456789abcdef", "a13n_7975b10f_T"
	for value, prefix := range map[string]string{
		rest:                   "",
		"acme_" + rest:         "",
		"Anthropic" + rest:     "",
		"x ghp_" + rest:        "",
		"sk-":                  "",
		"sk-short":             "",
		"sk-acme-" + rest:      "sk-",
		"sk-ant-api03-" + rest: "sk-ant-api03-",
		"sk-ant-oat02-" + rest: "sk-ant-oat",
		"github_pat_" + rest:   "github_pat_",
	} {
		require.Equal(t, prefix+plain, placeholderOf(value), value)
	}
}
