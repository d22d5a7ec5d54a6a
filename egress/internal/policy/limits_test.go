package policy

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func manySecrets(count int) (secrets []*eipv1.EgressSecret) {
	for i := range count {
		secrets = append(secrets, secret(fmt.Sprint("T", i), value, "ok.test")...)
	}
	return secrets
}

func TestAPolicyEndsAtItsLimits(t *testing.T) {
	withSecrets := func(secrets []*eipv1.EgressSecret) *eipv1.EgressPolicy {
		return &eipv1.EgressPolicy{Destinations: allow("ok.test"), Secrets: secrets}
	}
	withName := func(name string) *eipv1.EgressPolicy { return &eipv1.EgressPolicy{Destinations: allow(name)} }
	for _, c := range []struct {
		limit int
		of    func(size int) *eipv1.EgressPolicy
		cause string
	}{
		{maxSecrets, func(n int) *eipv1.EgressPolicy { return withSecrets(manySecrets(n)) }, "at most 64 secrets"},
		{maxEnv, func(n int) *eipv1.EgressPolicy { return withSecrets(secret(strings.Repeat("T", n), value, "ok.test")) }, "env takes"},
		{maxValue, func(n int) *eipv1.EgressPolicy { return withSecrets(secret("T", strings.Repeat("v", n), "ok.test")) }, "value takes"},
		{maxLabel, func(n int) *eipv1.EgressPolicy { return withName(strings.Repeat("a", n)) }, "not a name"},
		{maxName, func(n int) *eipv1.EgressPolicy {
			return withName(strings.Repeat("a.", 100) + strings.Repeat("a", n-200))
		}, "not a name"},
	} {
		_, err := New(c.of(c.limit), Bounds{})
		require.NoError(t, err)
		_, err = New(c.of(c.limit+1), Bounds{})
		require.ErrorContains(t, err, c.cause)
	}
}

func TestTheOldestRetiredPlaceholderIsForgotten(t *testing.T) {
	p, err := New(&eipv1.EgressPolicy{Destinations: allow("ok.test"), Secrets: manySecrets(1)}, Bounds{})
	require.NoError(t, err)
	for i := range maxRetired {
		p.retired = append(p.retired, fmt.Sprintf("<%d>", i))
	}
	next, err := p.Update(&eipv1.EgressUpdateParams{ExpectedRevision: 1, RemoveSecrets: []string{"T0"}})
	require.NoError(t, err)
	require.False(t, next.HoldsRetired("<0>"))
	require.True(t, next.HoldsRetired("<1>"))
	require.True(t, next.HoldsRetired(p.Secrets()[0].Placeholder))
}
