//go:build linux

package audit_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

func TestAReadOnlyHostReadsAndChangesNothing(t *testing.T) {
	harness.Over(t, append([]harness.Carrier{harness.Stdio}, harness.Networked...), func(t *testing.T) {
		s := harness.Open(t, harness.Config{Env: []string{"A13N_ENVD_PERMISSIONS=read-only"}, Extensions: true})
		read, err := s.FileReadText(s.Ctx, &eipv1.FileReadTextParams{Path: s.Write(t, "a", "text"), LineLimit: 1, MaxLineLength: 80})
		require.NoError(t, err)
		assert.Equal(t, "text", read.GetText())

		_, run := s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: harness.Sh("touch b")})
		_, upload := s.FileOpenWriter(s.Ctx, &eipv1.FileOpenWriterParams{Path: s.Path("c"), Mode: eipv1.WriteMode_CREATE})
		for _, err := range []error{run, upload, mkdir(s, "d")} {
			assert.Equal(t, eipv1.ErrorType_DENIED, wire.TypeOf(err))
			assert.ErrorContains(t, err, `permission rule "mode read-only"`)
		}
		assert.Equal(t, []string{"a"}, s.Names(t))
		assert.NoError(t, s.Close(s.Ctx))
	})
}

func TestAllowingSomeMethodsRefusesTheRest(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{JSON: `{"permissions": {"allow": ["file.*"]}}`, Env: []string{"A13N_ENVD_PERMISSIONS_DENY=file.remove, file.stat"}})
	require.NoError(t, mkdir(s, "a"))
	_, err := s.FileStat(s.Ctx, &eipv1.FileStatParams{Path: s.Path("a")})
	assert.ErrorContains(t, err, `"deny file.stat"`)
	_, err = s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: harness.Sh("true")})
	assert.ErrorContains(t, err, `"mode none"`)
}

func TestARuleThatWouldDoNothingStopsTheDaemon(t *testing.T) {
	t.Parallel()
	for want, env := range map[string][]string{
		`"files.*" matches no method; the nearest is file.*`:       {"A13N_ENVD_PERMISSIONS_DENY=files.*"},
		`"shell.exe" matches no method; the nearest is shell.exec`: {"A13N_ENVD_PERMISSIONS_ALLOW=shell.exe"},
		"the nearest is read-only":                                 {"A13N_ENVD_PERMISSIONS=readonly"},
		"would deny nothing":                                       {"A13N_ENVD_PERMISSIONS_DENY=session.close"},
		"would restrict nothing":                                   {"A13N_ENVD_PERMISSIONS=all", "A13N_ENVD_PERMISSIONS_ALLOW=file.*"},
	} {
		assert.Contains(t, failureToStart(t, harness.Config{Env: env}), want)
	}
}

func TestRunObeysTheRulesOnOutputFollow(t *testing.T) {
	t.Parallel()
	run := func(rule string) (string, error) {
		s := harness.Open(t, harness.Config{Env: []string{rule}, Extensions: true})
		var printed strings.Builder
		_, err := s.Run(s.Ctx, harness.Sh("echo text"), client.Streams{Stdout: &printed})
		return printed.String(), err
	}
	printed, err := run("A13N_ENVD_PERMISSIONS_ALLOW=process.*,output.follow")
	require.NoError(t, err)
	assert.Equal(t, "text\n", printed)
	printed, err = run("A13N_ENVD_PERMISSIONS_DENY=output.follow")
	require.ErrorContains(t, err, `"deny output.follow"`)
	assert.Empty(t, printed)
}
