//go:build linux

package audit_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

// An office is a daemon under which a project can be read, one report written, and a scratch folder changed, where removing needs a yes.
type office struct {
	*client.Session
	ctx       context.Context
	host      *client.Device
	approver  *client.Device
	log       logFile
	directory string
	socket    string
}

func openOffice(t *testing.T, env ...string) *office {
	harness.NeedNamespaces(t)
	o := &office{ctx: harness.Context(t), log: newLog(t), directory: harness.Directory(t), socket: filepath.Join(t.TempDir(), "s")}
	for _, name := range []string{"project/main.go", "out/report.md", "out/other.md", "scratch/a", "scratch/b"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(o.path(name)), 0o777))
		require.NoError(t, os.WriteFile(o.path(name), []byte("the first text"), 0o666))
		require.NoError(t, os.Chmod(o.path(name), 0o666))
		require.NoError(t, os.Chmod(filepath.Dir(o.path(name)), 0o777))
	}
	config := o.log.config(append(env, "A13N_ENVD_APPROVAL_SOCKET="+o.socket)...)
	config.Version, config.Extensions = eipv1.Version_EIP_0_4, true
	config.JSON = fmt.Sprintf(`{"permissions": {"ask": ["file.remove", "process.start"], "deny": ["file.move"], "rules": [
		{"verdict": "allow", "path": %q, "access": "read_only"},
		{"verdict": "allow", "path": %q, "access": "read_write", "principal": "stdio:*"},
		{"verdict": "allow", "path": %q, "access": "read_write"},
		{"verdict": "allow", "path": %q, "access": "read_write", "principal": "http:*"}
	]}}`, o.path("project"), o.path("out/report.md"), o.path("scratch"), o.path("out"))
	o.host = harness.Start(t, config).Device
	var err error
	o.Session, err = o.host.OpenSession(o.ctx, client.SessionOptions{Configuration: &eipv1.SessionConfiguration{
		WorkingDirectory: o.path("project"), OnBehalf: &eipv1.OnBehalf{User: "u-17", Task: "tidy"},
	}})
	require.NoError(t, err)
	o.approver, err = client.Dial(o.ctx, client.Endpoint{URL: "unix://" + o.socket}, client.Options{Extensions: true})
	require.NoError(t, err)
	t.Cleanup(func() { _ = o.approver.Close() })
	return o
}

func (o *office) path(name string) string { return filepath.Join(o.directory, name) }

func (o *office) text(t *testing.T, name string) string {
	content, err := os.ReadFile(o.path(name))
	require.NoError(t, err)
	return string(content)
}

func (o *office) write(name, text string, mode eipv1.WriteMode_Enum) error {
	_, err := o.FileWriteText(o.ctx, &eipv1.FileWriteTextParams{Path: o.path(name), Text: text, Mode: mode})
	return err
}

func (o *office) sh(t *testing.T, script string) int32 {
	ran, err := o.ShellExec(o.ctx, &eipv1.ShellExecParams{Request: harness.Sh(script)})
	require.NoError(t, err)
	return ran.GetStatus().GetExitCode()
}

// remove returns at once.
func (o *office) remove(id, name string) <-chan error {
	done := make(chan error, 1)
	go func() {
		_, err := o.FileRemove(o.ctx, &eipv1.FileRemoveParams{Context: &eipv1.CallContext{OperationId: id}, Path: o.path(name), ExpectedKind: eipv1.FileKind_FILE})
		done <- err
	}()
	return done
}

func (o *office) question(t *testing.T) *eipv1.Question {
	for params := (&eipv1.ApprovalListParams{WaitMs: 60_000}); ; {
		listed, err := o.approver.ApprovalList(o.ctx, params)
		require.NoError(t, err)
		if params.SeenRevision = listed.GetRevision(); len(listed.GetQuestions()) > 0 {
			return listed.GetQuestions()[0]
		}
	}
}

func answer(ctx context.Context, by *client.Device, question *eipv1.Question, approved bool) error {
	_, err := by.ApprovalAnswer(ctx, &eipv1.ApprovalAnswerParams{Id: question.GetId(), Approved: approved})
	return err
}

func TestAPathRuleBindsFileCallsAndCommands(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	require.NoError(t, o.write("out/report.md", "short", eipv1.WriteMode_UPSERT))
	require.NoError(t, o.write("out/report.md", ", then", eipv1.WriteMode_APPEND))
	assert.Zero(t, o.sh(t, "cat main.go && printf ' more' >>../out/report.md"))
	assert.Equal(t, "short, then more", o.text(t, "out/report.md"))

	for _, name := range []string{"project/main.go", "out/other.md", "out/new.md"} {
		require.Error(t, o.write(name, "changed", eipv1.WriteMode_UPSERT), name)
		// Its exit code says nothing: the directories that lead to a grant may be the Session's own.
		o.sh(t, "echo changed >../"+name)
	}
	assert.NotZero(t, o.sh(t, "echo changed >main.go"))
	assert.NotZero(t, o.sh(t, "test -S "+o.socket))
	assert.Equal(t, "the first text", o.text(t, "project/main.go"))
	assert.Equal(t, "the first text", o.text(t, "out/other.md"))
	assert.NoFileExists(t, o.path("out/new.md"))
	assert.Equal(t, []string{
		o.path("project/main.go") + " | allowed | contained: read-only path",
		o.path("out/other.md") + " | allowed | contained: hidden path",
		o.path("out/new.md") + " | allowed | contained: hidden path",
	}, o.log.story(t, "file.write_text")[2:])

	described := o.host.Descriptor()
	listed, err := o.host.DirectoryList(o.ctx, &eipv1.DirectoryListParams{
		ExpectedDeviceId: described.GetDeviceId(), ExpectedGeneration: described.GetGeneration(), Path: "/", Limit: 100,
	})
	require.NoError(t, err)
	assert.NotContains(t, listed.String(), `"/root"`)
	_, err = o.host.OpenSession(o.ctx, client.SessionOptions{Configuration: &eipv1.SessionConfiguration{Sandbox: &eipv1.Sandbox{
		Mode: &eipv1.Sandbox_Restricted{Restricted: &eipv1.RestrictedSandbox{Grants: []*eipv1.Grant{{Path: o.path("out"), Access: eipv1.GrantAccess_READ_WRITE}}}},
	}}})
	assert.ErrorContains(t, err, "do not give that access")
}

func TestARemovalWaitsForAYes(t *testing.T) {
	t.Parallel()
	o := openOffice(t)
	done, question := o.remove("first", "scratch/a"), o.question(t)
	assert.Equal(t, "file.remove ask file.remove u-17 tidy", strings.Join([]string{question.GetCall().GetMethod(), question.GetCall().GetRule(), question.GetCall().GetUser(), question.GetCall().GetTask()}, " "))
	assert.Contains(t, question.GetCall().GetParams(), o.path("scratch/a"))

	hostSees, err := o.host.ApprovalList(o.ctx, new(eipv1.ApprovalListParams))
	require.NoError(t, err)
	assert.Empty(t, hostSees.GetQuestions())
	require.ErrorContains(t, answer(o.ctx, o.host, question, true), "a Host cannot answer")
	_, err = o.approver.OpenSession(o.ctx, client.SessionOptions{})
	require.ErrorContains(t, err, "approvers only approve")
	assert.FileExists(t, o.path("scratch/a"))

	require.NoError(t, answer(o.ctx, o.approver, question, true))
	require.NoError(t, <-done)
	assert.NoFileExists(t, o.path("scratch/a"))
	require.ErrorContains(t, answer(o.ctx, o.approver, question, true), "has been answered")
	require.NoError(t, <-o.remove("first", "scratch/a"), "a retry gets the first answer")

	done = o.remove("second", "scratch/b")
	require.NoError(t, answer(o.ctx, o.approver, o.question(t), false))
	refusal := wire.AsError(<-done).GetData()
	assert.Equal(t, eipv1.ErrorType_DENIED, refusal.GetErrorType())
	assert.Equal(t, eipv1.DispatchStage_PRE_DISPATCH, refusal.GetDispatchStage())

	done = o.remove("third", "scratch/b")
	question = o.question(t)
	_, err = o.OperationCancel(o.ctx, &eipv1.OperationCancelParams{TargetOperationId: "third"})
	require.NoError(t, err)
	assert.Equal(t, eipv1.ErrorType_CANCELLED, wire.TypeOf(<-done))
	require.Error(t, answer(o.ctx, o.approver, question, true))
	assert.FileExists(t, o.path("scratch/b"))

	assert.Equal(t, []string{
		o.path("scratch/a") + " | approved | succeeded",
		o.path("scratch/a") + " | allowed | replayed: succeeded",
		o.path("scratch/b") + " | denied | refused: ask file.remove: refused by an approver",
		o.path("scratch/b") + " | denied | refused: ask file.remove: it ended while it waited",
	}, o.log.story(t, "file.remove"))
	first := o.log.records(t, "file.remove")[0]
	assert.Equal(t, []string{"u-17", "tidy", fmt.Sprint("approver:uid=", os.Geteuid())}, []string{first["user"], first["task"], first["approver"]})
}

func TestACommandIsShownWholeOrNotRun(t *testing.T) {
	t.Parallel()
	o := openOffice(t, "A13N_ENVD_PERMISSIONS_ASK_TIMEOUT_MS=1")
	_, err := o.ProcessStart(o.ctx, &eipv1.ProcessStartParams{Request: harness.Sh("rm ../scratch/a")})
	require.ErrorContains(t, err, "not approved in time")
	_, err = o.ProcessStart(o.ctx, &eipv1.ProcessStartParams{Request: harness.Sh(strings.Repeat(" ", 40<<10) + "rm ../scratch/a")})
	require.ErrorContains(t, err, "longer than")
	assert.FileExists(t, o.path("scratch/a"))
}

func TestARuleThatCannotHoldStopsTheDaemon(t *testing.T) {
	t.Parallel()
	for want, settings := range map[string]string{
		"nobody could answer":      `{"permissions": {"ask": ["file.remove"]}}`,
		"a command could answer":   `{"permissions": {"ask": ["file.remove"]}, "approval": {"by_hosts": true}}`,
		"would ask about nothing":  `{"permissions": {"ask": ["approval.*"]}}`,
		"either methods or a path": `{"permissions": {"rules": [{"verdict": "deny", "methods": ["file.remove"], "path": "/srv"}]}}`,
		"ask is for whole calls":   `{"permissions": {"rules": [{"verdict": "ask", "path": "/srv", "access": "read_write"}]}}`,
		"matches no principal":     `{"permissions": {"rules": [{"verdict": "deny", "methods": "shell.*", "principal": "htpp:*"}]}}`,
		"the nearest is principal": `{"permissions": {"rules": [{"verdict": "deny", "methods": "shell.*", "principle": "*"}]}}`,
		"overlaps /etc":            `{"permissions": {"rules": [{"verdict": "allow", "path": "/etc/app", "access": "read_write"}]}}`,
	} {
		assert.Contains(t, failureToStart(t, harness.Config{JSON: settings}), want)
	}
}
