package engine

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/hostpath"
)

// socketPatience is how long Docker's socket may take before its program is asked instead.
const socketPatience = 2 * time.Second

// SurelyLacks reports whether Docker has no container whose name matches pattern. It asks the engine's socket,
// since starting Docker's program takes longer than making a native sandbox. In any doubt it reports false.
// It fails only if that program could not use the socket either.
func (e *Engine) SurelyLacks(ctx context.Context, pattern string) (bool, error) {
	socket := e.socket()
	if socket == "" {
		return false, nil
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if errors.Is(err, fs.ErrPermission) {
		return false, fmt.Errorf("%s: %w", e.Name(), err)
	} else if err != nil {
		return false, nil
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	_ = conn.SetDeadline(time.Now().Add(socketPatience)) // it fails only once closed
	filters, _ := json.Marshal(map[string][]string{"name": {pattern}})
	_, _ = fmt.Fprintf(conn, "GET /containers/json?all=1&filters=%s HTTP/1.1\r\nHost: docker\r\n\r\n", url.QueryEscape(string(filters))) // or no answer comes
	return isEmptyList(bufio.NewReader(conn)), nil
}

func isEmptyList(answer *bufio.Reader) bool {
	response, err := http.ReadResponse(answer, nil)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	var containers []struct{}
	return response.StatusCode == http.StatusOK && json.NewDecoder(response.Body).Decode(&containers) == nil && len(containers) == 0
}

// socket returns the one that the program would use, or "" if that takes more to tell.
func (e *Engine) socket() string {
	if runtime.GOOS == "windows" || e.Name() != "docker" || os.Getenv("DOCKER_CONTEXT") != "" || !isPlainProgram(e.Program) {
		return ""
	}
	if host := os.Getenv("DOCKER_HOST"); host != "" {
		if path, isSocket := strings.CutPrefix(host, "unix://"); isSocket {
			return path
		}
		return ""
	}
	var config struct {
		CurrentContext string `json:"currentContext"`
	}
	text, err := os.ReadFile(filepath.Join(cmp.Or(os.Getenv("DOCKER_CONFIG"), filepath.Join(hostpath.Home(), ".docker")), "config.json"))
	if errors.Is(err, fs.ErrNotExist) || json.Unmarshal(text, &config) == nil && cmp.Or(config.CurrentContext, "default") == "default" {
		return "/var/run/docker.sock"
	}
	return ""
}

// isPlainProgram is false for a script or a link that runs something else, such as Podman or sudo.
func isPlainProgram(path string) bool {
	resolved, err := filepath.EvalSymlinks(path)
	if err != nil || filepath.Base(resolved) != filepath.Base(path) {
		return false
	}
	file, err := os.Open(resolved)
	if err != nil {
		return false
	}
	defer file.Close()
	var start [2]byte
	_, err = file.Read(start[:])
	return err == nil && string(start[:]) != "#!"
}
