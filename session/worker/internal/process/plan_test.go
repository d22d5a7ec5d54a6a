package process

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/link/linkpb"
)

func newPlanner() planner {
	return planner{dir: "/workspace", maxWallTime: time.Second, commands: &linkpb.Commands{
		Environment: []string{"A=daemon", "B=daemon", "C=daemon", "PATH=/daemon"},
		SearchRoots: []string{"/trusted"},
		Shells: []*linkpb.Shell{{
			Id: "sh", Executable: "/bin/sh", Arguments: []string{"-c"}, MaxScriptBytes: 1 << 20, Posix: true,
			SearchRoots: []string{"/x", "/y"}, Environment: map[string]string{"B": "profile", "C": "profile"},
		}},
	}}
}

func scriptRequest(text string) *eipv1.CommandRequest {
	return &eipv1.CommandRequest{Command: &eipv1.Command{Kind: &eipv1.Command_Shell{Shell: &eipv1.ShellCommand{ProfileId: "sh", Script: text}}}}
}

func programRequest(name string, arguments ...string) *eipv1.CommandRequest {
	return &eipv1.CommandRequest{Command: &eipv1.Command{Kind: &eipv1.Command_Argv{Argv: &eipv1.ArgvCommand{
		ExecutableSpec: &eipv1.Executable{Kind: &eipv1.Executable_Name{Name: name}}, Arguments: arguments,
	}}}}
}

func TestLaterLayersOfTheEnvironmentWin(t *testing.T) {
	p, request := newPlanner(), scriptRequest("")
	p.commands.TrustedRootsOnly = true
	request.Environment = &eipv1.CommandEnvironment{Unset: []string{"A", "C"}, Set: map[string]string{"C": "request", "spring.profiles.active": "dev"}}
	got, err := p.plan(request)
	require.NoError(t, err)
	require.Equal(t, []string{"B=profile", "C=request", "PATH=/x:/y", "spring.profiles.active=dev"}, got.env)

	got, err = p.plan(programRequest("ls"))
	require.NoError(t, err)
	require.Equal(t, []string{"A=daemon", "B=daemon", "C=daemon", "PATH=/trusted"}, got.env)
}

func TestAScriptTooLongForOneArgumentRunsUnchanged(t *testing.T) {
	// Eight pieces, with cuts inside characters and quotes.
	text := strings.Repeat("é\"$1\\`*\n", 110_000)
	got, err := newPlanner().plan(scriptRequest(`printf '%s %s' $# '` + text + `'`))
	require.NoError(t, err)
	printed, err := exec.Command(got.executable, got.argv[1:]...).Output()
	require.NoError(t, err)
	require.True(t, string(printed) == "0 "+text)
}

func TestABadRequestIsRefusedWithItsCause(t *testing.T) {
	setting := func(name, value string) *eipv1.CommandRequest {
		request := programRequest("ls")
		request.Environment = &eipv1.CommandEnvironment{Set: map[string]string{name: value}}
		return request
	}
	limited := func(limits *eipv1.CommandLimits) *eipv1.CommandRequest {
		request := programRequest("ls")
		request.Limits, request.InitialStdin = limits, []byte("ab")
		return request
	}
	for cause, request := range map[string]*eipv1.CommandRequest{
		"no executable's name":        programRequest("bin/ls"),
		"argument cannot contain NUL": programRequest("ls", "secret\x00"),
		"at most 6291456 bytes":       programRequest("ls", strings.Repeat("x", maxExecBytes)),
		"script cannot contain NUL":   scriptRequest("secret\x00"),
		"may have 1048576 bytes":      scriptRequest(strings.Repeat(" ", 1<<20+1)),
		"nor contain = or NUL":        setting("KEY=secret", ""),
		"reserved":                    setting("eip_token", "secret"),
		`"KEY" cannot contain NUL`:    setting("KEY", "secret\x00"),
		"from 1 to 1000":              limited(&eipv1.CommandLimits{WallTimeMs: new(uint64(1001))}),
		"no less than initial_stdin":  limited(&eipv1.CommandLimits{StdinBytes: new(uint64(1))}),
	} {
		_, err := newPlanner().plan(request)
		require.ErrorContains(t, err, cause)
		require.Equal(t, eipv1.ErrorType_INVALID_PARAMS, wire.TypeOf(err), cause)
		require.NotContains(t, err.Error(), "secret")
	}
}
