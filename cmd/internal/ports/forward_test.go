package ports

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
)

func TestAPortListensOnLoopbackUnlessToldOtherwise(t *testing.T) {
	for text, want := range map[string]string{
		"80":                "{127.0.0.1:80 80}",
		"0:3000":            "{127.0.0.1:0 3000}",
		":8080:80":          "{127.0.0.1:8080 80}",
		"localhost:8080:80": "{127.0.0.1:8080 80}",
		"0.0.0.0:8080:80":   "{0.0.0.0:8080 80}",
		"[::1]:8080:80":     "{[::1]:8080 80}",
	} {
		got, err := ParsePublished(text)
		require.NoError(t, err)
		require.Equal(t, want, fmt.Sprint(got))
	}
	for _, text := range []string{"", "0", "80:0", "80:", ":80", "http", "65536:80", "80:65536", "8080:localhost:80", "::1:8080:80"} {
		_, err := ParsePublished(text)
		require.ErrorContains(t, err, "LOCAL:REMOTE", text)
	}
}

func TestAHostPortNamesNoHost(t *testing.T) {
	for text, want := range map[string]sandbox.HostPort{"5432": {Inside: 5432, Port: 5432}, "15432:5432": {Inside: 15432, Port: 5432}} {
		got, err := ParseHostPort(text)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
	for _, text := range []string{"", "0", "0:80", "80:", "65536", "db:5432", "80:10.0.0.1:80"} {
		_, err := ParseHostPort(text)
		require.ErrorContains(t, err, "INSIDE:PORT", text)
	}
}
