package machine

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseMount(t *testing.T) {
	directory, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	for text, readOnly := range map[string]bool{
		"type=bind,source=.,destination=/a":                  false,
		"type=bind,source=" + directory + ",destination=/a/": false,
		"src=.,dst=/a,readonly":                              true,
		"src=.,target=/a,ro=true":                            true,
		"src=.,target=/a,readonly=false":                     false,
	} {
		mount, err := parseMount(text, directory)
		require.NoError(t, err, text)
		assert.Equal(t, []any{directory, "/a", readOnly}, []any{mount.GetSource(), mount.GetDestination(), mount.GetReadOnly()}, text)
	}
	for text, cause := range map[string]string{
		"":                        "must be type=bind",
		"type=volume,src=.":       "only type",
		"dst=/a":                  "needs a source",
		"src=.":                   "needs a destination",
		"src=.,dst=/":             "needs a destination",
		"src=.,dst=/a,read-only":  `"read-only" is none of`,
		"src=.,dst=/a,ro=perhaps": "true or false",
	} {
		_, err := parseMount(text, directory)
		assert.ErrorContains(t, err, cause, text)
	}
}
