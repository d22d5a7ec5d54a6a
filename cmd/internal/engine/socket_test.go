package engine

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyAnEmptyListFromDockersOwnSocketIsSure(t *testing.T) {
	directory := t.TempDir()
	listener, err := net.Listen("unix", filepath.Join(directory, "s"))
	require.NoError(t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Query().Get("filters") {
		case `{"name":["free"]}`:
			_, _ = io.WriteString(w, "[]\n")
		case `{"name":["taken"]}`:
			_, _ = io.WriteString(w, `[{"Id":"1"}]`)
		default:
			http.Error(w, "[]", http.StatusInternalServerError)
		}
	})}}
	server.Start()
	defer server.Close()
	t.Setenv("DOCKER_HOST", "unix://"+listener.Addr().String())
	t.Setenv("DOCKER_CONTEXT", "")
	e := &Engine{Program: filepath.Join(directory, "docker")}
	lacks := func(program, name string) bool {
		require.NoError(t, os.WriteFile(e.Program, []byte(program), 0o755))
		lacks, err := e.SurelyLacks(t.Context(), name)
		require.NoError(t, err)
		return lacks
	}

	require.True(t, lacks("\x7fELF", "free"))
	require.False(t, lacks("\x7fELF", "taken"))
	require.False(t, lacks("\x7fELF", "failing"))
	require.False(t, lacks("#!/bin/sh\nexec podman", "free"))

	t.Setenv("DOCKER_HOST", "")
	t.Setenv("DOCKER_CONFIG", directory)
	require.NoError(t, os.WriteFile(e.Program, []byte("\x7fELF"), 0o755))
	require.NotEmpty(t, e.socket())
	require.NoError(t, os.WriteFile(filepath.Join(directory, "config.json"), []byte(`{"currentContext":"rootless"}`), 0o644))
	require.Empty(t, e.socket())
}
