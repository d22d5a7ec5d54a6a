//go:build linux

package audit_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

func TestDeniedContainedAndFailedReadDifferently(t *testing.T) {
	t.Parallel()
	log := newLog(t)
	config := log.config("A13N_ENVD_PERMISSIONS_DENY=file.mkdir")
	config.Limits = harness.Limits{"max_output_bytes_per_stream": 1 << 16}
	s := harness.Open(t, config)
	require.Error(t, mkdir(s, "a"))
	s.Sh(t, "true")
	s.Exec(t, harness.Sh("exit 3"))
	flood := harness.Sh("head -c 1000000 /dev/zero")
	_, err := s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: flood})
	require.Error(t, err)
	_, err = s.FileStat(s.Ctx, &eipv1.FileStatParams{Path: s.Path("absent")})
	require.Error(t, err)
	background := s.Await(t, s.Await(t, s.Spawn(t, flood)))

	assert.Equal(t, []string{s.Path("a") + " | denied | refused: deny file.mkdir"}, log.story(t, "file.mkdir"))
	assert.Equal(t, []string{
		"shell:default | allowed | succeeded", "shell:default | allowed | failed: exit 3", "shell:default | allowed | contained: output limit",
	}, log.story(t, "shell.exec"))
	assert.Equal(t, []string{s.Path("absent") + " | allowed | failed: not_found_or_denied"}, log.story(t, "file.stat"))
	assert.Equal(t, []string{"shell:default as " + background.GetHandle() + " | allowed | contained: output limit"}, log.story(t, "process.end"))
	for _, r := range log.records(t, "")[1:] { // after initialize
		assert.Equal(t, background.GetSessionId(), r["session"], r["action"])
		assert.Equal(t, "none/inherit", r["profile"])
	}

	table, err := exec.Command(harness.Binary(t, "a13n-sandbox"), "audit", "--result", "denied", string(log)).CombinedOutput()
	require.NoError(t, err, "%s", table)
	assert.Regexp(t, `^TIME .*\n.* file\.mkdir +denied +refused: deny file\.mkdir +/.*/a\n$`, string(table))
}

func TestAnEndThatNoHostAsksAboutIsRecorded(t *testing.T) {
	t.Parallel()
	log := newLog(t)
	s := harness.Open(t, log.config())
	request := harness.Sh("sleep 600")
	request.Limits = &eipv1.CommandLimits{WallTimeMs: new(uint64(200))}
	process := s.Spawn(t, request)
	harness.Until(t, "the end is recorded", func() bool { return len(log.story(t, "process.end")) > 0 })
	s.Await(t, process)
	assert.Equal(t, []string{"shell:default as " + process.GetHandle() + " | allowed | contained: wall_time limit"}, log.story(t, "process.end"))
}

func TestAnEndNeverComesBeforeItsStart(t *testing.T) {
	t.Parallel()
	log := newLog(t)
	s := harness.Open(t, log.config())
	// A start is answered only when its input has been taken or refused, which here is as the command ends.
	request := client.Argv("true")
	request.InitialStdin = make([]byte, 256<<10)
	const commands = 200
	for range commands {
		s.Spawn(t, request)
	}
	harness.Until(t, "each end is recorded", func() bool { return strings.Count(log.text(t), `"process.end"`) == commands })
	started := map[string]bool{}
	for _, r := range log.records(t, "") {
		_, handle, _ := strings.Cut(r["target"], " as ")
		started[handle] = started[handle] || r["action"] == "process.start"
		require.True(t, r["action"] != "process.end" || started[handle], handle)
	}
}

func TestALimitIsNamed(t *testing.T) {
	t.Parallel()
	log := newLog(t)
	s := harness.Open(t, log.config())
	endless := client.Argv("sleep", "600")
	endless.Limits = &eipv1.CommandLimits{WallTimeMs: new(uint64(1))}
	s.Exec(t, endless)
	assert.Equal(t, []string{"sleep | allowed | contained: wall_time limit"}, log.story(t, "shell.exec"))
}

func TestRetriesAndFaultyRequestsAreRecordedAsSuch(t *testing.T) {
	t.Parallel()
	log := newLog(t)
	s := harness.Open(t, log.config())
	for range 2 {
		require.NoError(t, mkdir(s, "a"))
		require.Error(t, mkdir(s, "b/c"))
	}
	_, err := s.EgressUpdate(s.Ctx, &eipv1.EgressUpdateParams{ExpectedRevision: 1})
	require.Error(t, err)
	assert.Equal(t, []string{
		s.Path("a") + " | allowed | succeeded", s.Path("b/c") + " | allowed | failed: not_found_or_denied",
		s.Path("a") + " | allowed | replayed: succeeded", s.Path("b/c") + " | allowed | replayed: failed: not_found_or_denied",
	}, log.story(t, "file.mkdir"))
	assert.Equal(t, []string{" | undecided | refused: unsupported"}, log.story(t, "egress.update"))
}

func TestWhatCouldBeSecretStaysOut(t *testing.T) {
	t.Parallel()
	const secret = "hunter2"
	log := newLog(t)
	s := harness.Open(t, log.config())
	request := client.Argv("echo", secret)
	request.InitialStdin, request.Environment = []byte(secret), &eipv1.CommandEnvironment{Set: map[string]string{"KEY": secret}}
	s.Stdout(t, request)
	s.Sh(t, "echo "+secret)
	_, err := s.FileWriteText(s.Ctx, &eipv1.FileWriteTextParams{Path: s.Path("a"), Mode: eipv1.WriteMode_CREATE, Text: secret})
	require.NoError(t, err)
	_, err = s.FilePatchText(s.Ctx, &eipv1.FilePatchTextParams{Path: s.Path("a"), Patch: "@@ -1 +1 @@\n-" + secret + "!\n+b\n"})
	require.Error(t, err)
	for _, mistaken := range []string{"curl -u ada:" + secret, "KEY=" + secret + " make"} {
		_, err = s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: client.Argv(mistaken)})
		require.Error(t, err)
	}

	assert.Equal(t, "curl…", log.records(t, "shell.exec")[2]["target"])
	assert.Equal(t, "echo", log.records(t, "shell.exec")[0]["target"])
	assert.Equal(t, s.Path("a"), log.records(t, "file.patch_text")[0]["target"])
	assert.NotContains(t, log.text(t), secret)
}

func TestThePrincipalIsWhomTheCarrierAuthenticated(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		carrier harness.Carrier
		socket  bool
	}{{harness.Stdio, false}, {harness.HTTP, false}, {harness.WebSocket, false}, {harness.GRPC, false}, {harness.GRPC, true}} {
		log := newLog(t)
		config := log.config()
		config.Carrier, config.Socket = c.carrier, c.socket
		s := harness.Open(t, config)
		want := fmt.Sprintf("%s:uid=%d", c.carrier, os.Getuid())
		if token, err := os.ReadFile(s.Cmd.Dir + "/token"); err == nil && !c.socket {
			once := sha256.Sum256([]byte(strings.TrimSpace(string(token))))
			want = fmt.Sprintf("%s:token=%.4x", c.carrier, sha256.Sum256(once[:]))
		}
		assert.Equal(t, want, log.records(t, "session.open")[0]["principal"])
	}
}

func TestARestrictedViewsRefusalsAreContained(t *testing.T) {
	t.Parallel()
	harness.NeedNamespaces(t)
	log, granted := newLog(t), harness.Directory(t)
	config := log.config("A13N_ENVD_DEFAULT_WORKING_DIRECTORY=" + granted)
	config.JSON = fmt.Sprintf(`{"sandbox": {"mode": "restricted", "grants": [{"path": %q, "access": "read_only"}]}}`, granted)
	s := harness.Open(t, config)
	for _, path := range []string{granted + "/a", "/home/a", granted + "/b/c", string(log)} {
		_, err := s.FileMkdir(s.Ctx, &eipv1.FileMkdirParams{Path: path})
		require.Error(t, err)
	}
	assert.Equal(t, []string{
		granted + "/a | allowed | contained: read-only path", "/home/a | allowed | contained: hidden path",
		granted + "/b/c | allowed | failed: not_found_or_denied", string(log) + " | allowed | contained: hidden path",
	}, log.story(t, "file.mkdir"))
	assert.Equal(t, "restricted/inherit", log.records(t, "file.mkdir")[0]["profile"])
}

func TestAnEgressDenialIsRecorded(t *testing.T) {
	t.Parallel()
	harness.NeedNamespaces(t)
	log := newLog(t)
	daemon, ctx := harness.Start(t, log.config("A13N_ENVD_EGRESS_MODE=controlled")), harness.Context(t)
	session, err := daemon.OpenSession(ctx, client.SessionOptions{Configuration: &eipv1.SessionConfiguration{Egress: &eipv1.EgressPolicy{
		Destinations: &eipv1.EgressDestinations{Mode: &eipv1.EgressDestinations_Allowlist{Allowlist: &eipv1.AllowedDestinations{Hosts: []string{"listed.test"}}}},
		Secrets:      []*eipv1.EgressSecret{{Env: "KEY", Value: "hunter2", InjectHosts: []string{"listed.test"}}},
	}}})
	require.NoError(t, err)
	// The Session's own gateway answers this, and asks nobody else.
	_, err = session.ShellExec(ctx, &eipv1.ShellExecParams{Request: client.Argv("getent", "hosts", "unlisted.test")})
	require.NoError(t, err)

	require.Contains(t, log.story(t, "egress.dns"), "unlisted.test | denied | contained: not in the allow-list")
	opened, denial := log.records(t, "session.open")[0], log.records(t, "egress.dns")[0]
	assert.Equal(t, daemon.Workspace+" hosts=listed.test", opened["target"])
	assert.Equal(t, []string{opened["principal"], opened["session"], "managed/controlled"}, []string{denial["principal"], denial["session"], denial["profile"]})
	assert.NotContains(t, log.text(t), "hunter2")
}

func TestAnUnknownMethodCannotPassForAnotherAction(t *testing.T) {
	t.Parallel()
	log := newLog(t)
	launch := harness.Prepare(t, log.config())
	const request = `{"jsonrpc":"2.0","id":1,"method":"egress.tcp","params":{}}`
	launch.Cmd.Stdin = strings.NewReader(fmt.Sprintf("Content-Length: %d\r\n\r\n%s", len(request), request))
	require.NoError(t, launch.Cmd.Run())
	assert.Equal(t, []string{"egress.tcp | undecided | refused: not_initialized"}, log.story(t, "unknown"))
}
