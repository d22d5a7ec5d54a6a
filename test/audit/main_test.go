//go:build linux

// Package audit_test tests permission rules and the audit log through the built binaries.
package audit_test

import (
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// A logFile is the path of an audit log.
type logFile string

// newLog is out of the execution account's reach, in a directory that the daemon has to make.
func newLog(t *testing.T) logFile { return logFile(filepath.Join(t.TempDir(), "logs", "audit.log")) }

func (l logFile) config(env ...string) harness.Config {
	return harness.Config{Env: append(env, "A13N_ENVD_AUDIT_LOG="+string(l))}
}

func (l logFile) text(t *testing.T) string {
	t.Helper()
	content, err := os.ReadFile(string(l))
	require.NoError(t, err)
	return string(content)
}

// records returns those of one action, or all for "".
func (l logFile) records(t *testing.T, action string) (records []map[string]string) {
	t.Helper()
	for line := range strings.Lines(l.text(t)) {
		var r map[string]string
		require.NoError(t, json.Unmarshal([]byte(line), &r), line)
		always := slices.DeleteFunc(slices.Sorted(maps.Keys(r)), func(key string) bool {
			return r[key] != "" && slices.Contains([]string{"user", "task", "approver"}, key)
		})
		require.Equal(t, []string{"action", "outcome", "policy_result", "principal", "profile", "session", "target", "time"}, always)
		if action == "" || r["action"] == action {
			records = append(records, r)
		}
	}
	return records
}

// story returns "target | result | outcome" for each record of an action.
func (l logFile) story(t *testing.T, action string) (told []string) {
	t.Helper()
	for _, r := range l.records(t, action) {
		told = append(told, r["target"]+" | "+r["policy_result"]+" | "+r["outcome"])
	}
	return told
}

// mkdir uses the name as the operation's ID too, so a second call is a retry.
func mkdir(s *harness.Session, name string) error {
	_, err := s.FileMkdir(s.Ctx, &eipv1.FileMkdirParams{Context: &eipv1.CallContext{OperationId: name}, Path: s.Path(name)})
	return err
}

// failureToStart returns what a daemon says as it refuses to start.
func failureToStart(t *testing.T, config harness.Config) string {
	t.Helper()
	launch := harness.Prepare(t, config)
	require.Error(t, launch.Cmd.Run())
	return launch.Log.String()
}
