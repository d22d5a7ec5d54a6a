package cli

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAForwardListensOnLoopbackUnlessToldOtherwise(t *testing.T) {
	for text, want := range map[string]forward{
		"80":              {"127.0.0.1:80", 80},
		"0:3000":          {"127.0.0.1:0", 3000},
		":8080:80":        {"127.0.0.1:8080", 80},
		"0.0.0.0:8080:80": {"0.0.0.0:8080", 80},
		"[::1]:8080:80":   {"[::1]:8080", 80},
	} {
		got, err := parseForward(text)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for _, text := range []string{"", "0", "80:0", "80:", ":80", "http", "65536:80", "80:65536", "8080:localhost:80", "::1:8080:80"} {
		_, err := parseForward(text)
		require.ErrorContains(t, err, "LOCAL:REMOTE", text)
	}
}
