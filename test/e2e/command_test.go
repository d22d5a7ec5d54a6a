//go:build linux

package e2e

import (
	"fmt"
	"math"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

func TestCommandsRunAsTheExecutionAccount(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	require.Equal(t, fmt.Sprintf("%d\n%d\n%s\n", s.Account.UID, s.Account.GID, s.Workspace), s.Sh(t, "id -u; id -g; pwd"))
	require.EqualValues(t, s.Account.UID, s.Descriptor().GetBoundary().GetIdentity().GetUid())
}

func TestSwitchingAccountShedsAllThatRootHad(t *testing.T) {
	t.Parallel()
	harness.NeedRoot(t)
	s := harness.Open(t, harness.Config{
		Env:        []string{"HOME=/root", "USER=root"},
		Attributes: syscall.SysProcAttr{Credential: &syscall.Credential{Groups: []uint32{0, 4242}}},
	})
	account := try(user.LookupId(strconv.Itoa(s.Account.UID))).ok(t)
	require.ElementsMatch(t, try(account.GroupIds()).ok(t), strings.Fields(s.Sh(t, "id -G")))
	require.Equal(t, account.HomeDir+" "+account.Username+"\n", s.Sh(t, `echo "$HOME $USER"`))
	require.Regexp(t, `^(Cap\w+:\s0+\n){3}$`, s.Sh(t, "grep -E 'Cap(Prm|Eff|Amb)' /proc/self/status"))
}

func TestForbiddingSudoHoldsForEveryCommand(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Env: []string{"A13N_ENVD_ALLOW_SUDO=false"}})
	require.True(t, s.Descriptor().GetBoundary().GetPrivilegeGainBlocked())
	inParallel(t, 8, 10, func(int, int) error {
		result, err := s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: client.Argv("grep", "NoNewPrivs", "/proc/self/status")})
		assert.Equal(t, "NoNewPrivs:\t1\n", string(result.GetOutput().GetStdout().GetPreview()))
		return err
	})
}

// inParallel has each of several workers do some rounds of work, and stops one at its first error.
func inParallel(t *testing.T, workers, rounds int, work func(worker, round int) error) {
	var running sync.WaitGroup
	for worker := range workers {
		running.Go(func() {
			for round := range rounds {
				if !assert.NoError(t, work(worker, round)) {
					return
				}
			}
		})
	}
	running.Wait()
}

func TestCommandsInheritNoDescriptors(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	require.Equal(t, "0\n1\n2\n", s.Sh(t, "ls /proc/$$/fd; true"))
}

func TestDaemonSettingsStayOutOfCommands(t *testing.T) {
	t.Parallel()
	const token = "made-up-token"
	s := harness.Open(t, harness.Config{Env: []string{
		"A13N_ENVD_NAME=" + token, "EIP_TOKEN=" + token, "eip_token=" + token, "OTEL_EXPORTER_OTLP_HEADERS=" + token,
		"HTTP_PROXY=http://proxy.test:3128",
	}})
	environment := s.Stdout(t, client.Argv("env"))
	require.NotContains(t, environment, token)
	require.NotContains(t, environment, "A13N_ENVD_")
	require.Contains(t, environment, "HTTP_PROXY=http://proxy.test:3128\n")
}

func TestARequestShapesItsEnvironmentAndDirectory(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Env: []string{"GONE=1", "BOTH=1"}})
	request := client.Argv("sh", "-c", `echo "${GONE-unset} $BOTH $PATH $PWD"`)
	request.Cwd = "/usr"
	request.Environment = &eipv1.CommandEnvironment{Unset: []string{"GONE", "BOTH"}, Set: map[string]string{"BOTH": "2", "PATH": "/nowhere"}}
	require.Equal(t, "unset 2 /nowhere /usr\n", s.Stdout(t, request))
}

func TestArgumentsAndProgramNamesStayAsGiven(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	require.Equal(t, "[a b][][$HOME][*][;\n]", s.Stdout(t, client.Argv("printf", "[%s]", "a b", "", "$HOME", "*", ";\n")))
	s.Sh(t, "ln -s /bin/sh alias")
	require.Equal(t, s.Path("alias")+"\n", s.Stdout(t, client.Argv(s.Path("alias"), "-c", "echo $0")))
}

func TestEveryEndingHasItsStatus(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	exited := func(code int32) *eipv1.ProcessStatus {
		return &eipv1.ProcessStatus{Phase: eipv1.Phase_EXITED, TerminationReason: eipv1.TerminationReason_EXIT, ExitCode: &code}
	}
	signaled := func(signal eipv1.Signal_Enum, number syscall.Signal) *eipv1.ProcessStatus {
		status := &eipv1.ProcessStatus{Phase: eipv1.Phase_SIGNALED, TerminationReason: eipv1.TerminationReason_SIGNAL, Signal: signal}
		if s.Daemon.Dialect().Extensions {
			status.SignalNumber = uint32(number)
		}
		return status
	}
	for script, want := range map[string]*eipv1.ProcessStatus{
		"true":          exited(0),
		"exit 255":      exited(255),
		"kill -INT $$":  signaled(eipv1.Signal_INTERRUPT, syscall.SIGINT),
		"kill -TERM $$": signaled(eipv1.Signal_TERMINATE, syscall.SIGTERM),
		"kill -KILL $$": signaled(eipv1.Signal_KILL, syscall.SIGKILL),
		"kill -USR1 $$": signaled(eipv1.Signal_UNSPECIFIED, syscall.SIGUSR1),
	} {
		result := s.Exec(t, harness.Sh(script))
		got := result.GetStatus()
		require.NotNil(t, got.GetStartedAt())
		require.NotNil(t, got.GetEndedAt())
		want.Cleanup, want.StartedAt, want.EndedAt = eipv1.Cleanup_COMPLETE, got.GetStartedAt(), got.GetEndedAt()
		requireSame(t, want, got)
		require.Equal(t, eipv1.Outcome_SUCCEEDED, result.GetReceipt().GetOutcome())
	}
}

func TestBadCommandsAreRefusedBeforeTheyRun(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	s.Sh(t, `echo true > plain; printf '\1\2' > garbage; chmod +x garbage`)
	changed := func(change func(*eipv1.CommandRequest)) *eipv1.CommandRequest {
		request := harness.Sh("touch ran")
		change(request)
		return request
	}
	setting := func(name string) *eipv1.CommandRequest {
		return changed(func(r *eipv1.CommandRequest) {
			r.Environment = &eipv1.CommandEnvironment{Set: map[string]string{name: "1"}}
		})
	}
	limited := func(limits *eipv1.CommandLimits) *eipv1.CommandRequest {
		return changed(func(r *eipv1.CommandRequest) { r.Limits, r.InitialStdin = limits, []byte("four") })
	}
	for want, requests := range map[eipv1.ErrorType_Enum]map[string]*eipv1.CommandRequest{
		eipv1.ErrorType_DENIED: {
			"no such name":      client.Argv("no-such-program"),
			"not executable":    client.Argv(s.Path("plain")),
			"no such directory": changed(func(r *eipv1.CommandRequest) { r.Cwd = s.Path("absent") }),
		},
		eipv1.ErrorType_COMMAND_START_FAILED: {"not a program": client.Argv(s.Path("garbage"))},
		eipv1.ErrorType_UNSUPPORTED:          {"no such profile": client.Shell("fish", "touch ran")},
		eipv1.ErrorType_INVALID_PARAMS: {
			"relative path":      client.Argv("./plain"),
			"NUL":                client.Argv("touch", "ran\x00"),
			"not UTF-8":          client.Argv("touch", "ran\xff"),
			"too many arguments": client.Argv("touch", slices.Repeat([]string{strings.Repeat("x", 100<<10)}, 64)...),
			"login":              changed(func(r *eipv1.CommandRequest) { r.GetCommand().GetShell().Login = true }),
			"reserved variable":  setting("a13n_envd_x"),
			"invalid variable":   setting("A=B"),
			"no wall time":       limited(&eipv1.CommandLimits{WallTimeMs: new(uint64(0))}),
			"endless wall time":  limited(&eipv1.CommandLimits{WallTimeMs: new(uint64(math.MaxUint64))}),
			"too much stdin":     limited(&eipv1.CommandLimits{StdinBytes: new(uint64(3))}),
		},
	} {
		for name, request := range requests {
			t.Run(name, func(t *testing.T) { try(s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: request})).fails(t, want) })
		}
	}
	if !s.Descriptor().GetExecutionFeatures().GetMemoryBytesLimit() {
		request := limited(&eipv1.CommandLimits{MemoryBytes: new(uint64(1 << 30))})
		try(s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: request})).fails(t, eipv1.ErrorType_UNSUPPORTED)
	}
	require.Equal(t, []string{"garbage", "plain"}, s.Names(t))
}

func TestWithoutFullControlOnlyFilesAreLeft(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Env: []string{"A13N_ENVD_FULL_CONTROL=false"}})
	for _, method := range s.Descriptor().GetAvailableMethods() {
		require.NotRegexp(t, `^(shell|process|output)\.`, method)
	}
	require.Contains(t, s.Descriptor().GetAvailableMethods(), "port.inspect")
	require.Empty(t, s.Descriptor().GetShellProfiles())
	try(s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: client.Argv("/bin/true")})).fails(t, eipv1.ErrorType_UNSUPPORTED)
	try(s.ProcessStart(s.Ctx, &eipv1.ProcessStartParams{Request: client.Argv("/bin/true")})).fails(t, eipv1.ErrorType_UNSUPPORTED)
	try(s.Daemon.OpenSession(s.Ctx, client.SessionOptions{RequiredMethods: []string{"shell.exec"}})).fails(t, eipv1.ErrorType_UNSUPPORTED)
	try(s.FileMkdir(s.Ctx, &eipv1.FileMkdirParams{Path: s.Path("d")})).ok(t)
}

func TestNamesAreFoundInTrustedRootsAlone(t *testing.T) {
	t.Parallel()
	first, second := harness.Directory(t), harness.Directory(t)
	harness.Open(t, harness.Config{}).Sh(t, fmt.Sprintf(`for root in %s %s; do
		printf '#!/bin/sh\necho %%s "$PATH"\n' $root > $root/tool; chmod +x $root/tool; ln -s /bin/true $root/outside
	done`, first, second))

	s := harness.Open(t, harness.Config{Bare: true, JSON: fmt.Sprintf(`{"trusted_executable_roots": [%q, %q]}`, first, second)})
	require.Equal(t, first+" "+first+":"+second+"\n", s.Stdout(t, client.Argv("tool")))
	for _, name := range []string{"true", "outside"} {
		try(s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: client.Argv(name)})).fails(t, eipv1.ErrorType_DENIED)
	}
	try(s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: harness.Sh("true")})).fails(t, eipv1.ErrorType_UNSUPPORTED)
}

func TestAShellProfileSetsHowScriptsRun(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Bare: true, JSON: `{"shell_profiles": [{
		"profile_id": "strict", "display_name": "Strict", "native_executable": "/bin/sh", "fixed_arguments": ["-e", "-c"],
		"executable_search_roots": ["/usr/bin"], "safe_base_environment": {"FLAVOUR": "plain"}, "max_script_bytes": 32}]}`})
	require.Len(t, s.Descriptor().GetShellProfiles(), 1)
	requireSame(t, &eipv1.ShellProfile{ProfileId: "strict", DisplayName: "Strict", MaxScriptBytes: 32}, s.Descriptor().GetShellProfiles()[0])
	require.Equal(t, "plain /usr/bin\n", s.Stdout(t, client.Shell("strict", "echo $FLAVOUR $PATH")))
	require.EqualValues(t, 1, s.Exec(t, client.Shell("strict", "false; true")).GetStatus().GetExitCode())
	tooLong := client.Shell("strict", strings.Repeat("#", 33))
	try(s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: tooLong})).fails(t, eipv1.ErrorType_INVALID_PARAMS)
}

func TestBashHasAProfileWithLoginMode(t *testing.T) {
	t.Parallel()
	if _, err := os.Stat("/bin/bash"); err != nil {
		harness.Lacks(t, "Bash")
	}
	request := client.Shell("bash", "shopt -q login_shell && echo login")
	request.GetCommand().GetShell().Login = true
	require.Contains(t, harness.Open(t, harness.Config{}).Stdout(t, request), "login\n")
}

func TestAFreshScriptIsNeverBusy(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	inParallel(t, 8, 200, func(worker, round int) error {
		script := s.Path(fmt.Sprintf("script-%d-%d", worker, round))
		_, err := s.FileWriteText(s.Ctx, &eipv1.FileWriteTextParams{
			Path: script, Mode: eipv1.WriteMode_CREATE, Text: "#!/bin/sh\nexit 7\n", Executable: new(true),
		})
		if err != nil {
			return err
		}
		result, err := s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: client.Argv(script)})
		assert.EqualValues(t, 7, result.GetStatus().GetExitCode())
		return err
	})
}
