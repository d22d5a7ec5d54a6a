package apiserver

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const oneKey, otherKey = "e2b_0123456789abcdef", "e2b_fedcba9876543210"

func TestKeysAreReadAsPeopleWriteThem(t *testing.T) {
	for _, text := range []string{
		"alice=" + oneKey + "\nbob=" + otherKey,
		"\ufeff# the team\r\n\r\n  alice = \"" + oneKey + "\"  # hers\r\nbob\t=\t'" + otherKey + "'\t#his\r\n",
	} {
		all := keys{}
		require.NoError(t, all.parse([]byte(text)))
		require.Len(t, all, 2)
		require.Equal(t, []string{"alice", "bob"}, []string{all.ownerIn(oneKey), all.ownerIn("Bearer " + otherKey)})
	}

	all := keys{}
	require.NoError(t, all.parse([]byte(oneKey+"\n"+otherKey+"\npadded=MDEyMzQ1Njc4OWFiY2RlZg==")))
	require.NotEqual(t, all.ownerIn(oneKey), all.ownerIn(otherKey))
	require.Equal(t, "padded", all.ownerIn("MDEyMzQ1Njc4OWFiY2RlZg=="))
}

func TestALineThatIsNoKeyIsRefusedAndNotQuoted(t *testing.T) {
	for line, cause := range map[string]string{
		"production-evaluations=":    "no key follows",
		"alice=\"\"":                 "no key follows",
		otherKey + "#more":           "a key is",
		otherKey + "," + oneKey:      "a key is",
		"alice:" + otherKey:          "a key is",
		"alice " + otherKey:          "a key is",
		"short":                      "a key is",
		"=" + otherKey:               "no name",
		"alice=" + oneKey + " # too": "twice",
	} {
		err := keys{}.parse([]byte(oneKey + "\n" + line))
		require.ErrorContains(t, err, "line 2: ", line)
		require.ErrorContains(t, err, cause, line)
		require.NotContains(t, err.Error(), "e2b_")
	}
	require.ErrorContains(t, keys{}.parse([]byte("# none\n")), "no key")
}

func FuzzKeys(f *testing.F) {
	f.Add("alice = '" + oneKey + "' # hers\r\n" + otherKey)
	f.Fuzz(func(t *testing.T, text string) {
		all := keys{}
		if err := all.parse([]byte(text)); err != nil {
			require.NotContains(t, err.Error(), "e2b_")
			return
		}
		require.NotEmpty(t, all)
		require.Empty(t, all.ownerIn(""))
		for _, word := range strings.Fields(text) {
			require.True(t, len(word) >= minKeyLength || all.ownerIn(word) == "", word)
		}
	})
}
