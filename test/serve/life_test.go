//go:build linux

package serve

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFullServerAnswers429UntilASandboxGoes(t *testing.T) {
	s := newServer(t, "--max-sandboxes", "1")
	first := s.create(aliceKey, nil)
	refusal := s.call(bobKey, "POST /v2/sandboxes", s.withImage(nil)).is(http.StatusTooManyRequests, "the server is full")
	require.Equal(t, "1", refusal.header.Get("Retry-After"))
	s.call(aliceKey, "POST /sandboxes/"+first.ID+"/fork", nil).is(http.StatusCreated, `[{"error":{"code":429`)
	require.Equal(t, "well\n", first.sh("echo well"))

	s.call(aliceKey, "DELETE /sandboxes/"+first.ID, nil).is(http.StatusNoContent)
	s.create(bobKey, nil)
}
