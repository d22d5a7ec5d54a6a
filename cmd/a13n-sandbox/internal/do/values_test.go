package do

import (
	"path/filepath"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestQuantitiesAsPeopleTypeThem(t *testing.T) {
	var got uint64
	for flag, cases := range map[pflag.Value]map[string]uint64{
		size(&got):         {"4096": 4096, "64k": 64 << 10, "512m": 512 << 20, "512 MB": 512 << 20, "512Mi": 512 << 20, "2GiB": 2 << 30, "1.5g": 3 << 29, "2x": 0, "m": 0},
		millicores(&got):   {"2": 2000, ".5": 500, "250m": 250, "0.0001": 0},
		count(&got):        {"256": 256, "1k": 0},
		milliseconds(&got): {"30": 30e3, "30s": 30e3, "1h30m": 5400e3, "5 min": 300e3, "0.5": 500, "1us": 1, "0s": 0, "-1s": 0},
	} {
		for _, never := range []string{"", "0", "-1", "1.2.3", "NaN", "1e3", "99999999999999999999"} {
			cases[never] = 0
		}
		for text, want := range cases {
			got = 0
			assert.Equal(t, want == 0, flag.Set(text) != nil, text)
			assert.Equal(t, want, got, text)
		}
	}
}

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

func TestHomesAreThoseOfPeopleAndTheCaller(t *testing.T) {
	const passwd = `root:x:0:0::/root:/bin/sh
bin:x:2:2::/bin:/bin/false
ci:x:110:110::/var/lib/ci:/bin/sh
ada:x:1000:1000::/data/ada:/bin/sh
nobody:x:65534:65534::/:/bin/false
broken`
	require.Equal(t, []string{"/root", "/var/lib/ci", "/data/ada"}, homesIn(passwd, 110))
}
