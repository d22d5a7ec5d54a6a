//go:build linux

package e2e

import (
	"context"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

func unready(t *testing.T, d *harness.Daemon) *client.Session {
	t.Helper()
	return d.JoinSession(try(d.SessionOpen(harness.Context(t), openParams(d))).ok(t).GetSession())
}

func openParams(d *harness.Daemon) *eipv1.SessionOpenParams {
	return &eipv1.SessionOpenParams{
		ExpectedDeviceId: d.Descriptor().GetDeviceId(), ExpectedGeneration: d.Descriptor().GetGeneration(),
		ProtocolVersion: d.Dialect().ProtocolVersion(), Configuration: new(eipv1.SessionConfiguration),
	}
}

func TestDescriptorsStayAsFirstGiven(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	device := s.Daemon.Descriptor()
	require.Equal(t, "a13n-envd", s.Daemon.Server().GetName())
	require.IsIncreasing(t, device.GetAvailableMethods())
	require.Subset(t, device.GetAvailableMethods(), s.Descriptor().GetAvailableMethods())
	require.NotContains(t, s.Descriptor().GetAvailableMethods(), "session.open")
	requireSame(t, device.GetBoundary(), s.Descriptor().GetBoundary())
	requireSame(t, device, try(s.Daemon.DeviceDescribe(s.Ctx, &eipv1.DeviceDescribeParams{})).ok(t).GetDevice())
	requireSame(t, s.Descriptor(), try(s.EnvironmentDescribe(s.Ctx, &eipv1.EnvironmentDescribeParams{})).ok(t).GetSession())
}

func TestOnlySessionMethodsPassBeforeReadiness(t *testing.T) {
	t.Parallel()
	ctx, s := harness.Context(t), unready(t, harness.Start(t, harness.Config{}))
	try(s.FileStat(ctx, &eipv1.FileStatParams{Path: "/"})).fails(t, eipv1.ErrorType_NOT_INITIALIZED)
	try(s.SessionKeepalive(ctx, &eipv1.SessionKeepaliveParams{})).ok(t)
	if s.Descriptor().GetOwnerEpoch() == 0 { // or it would take a greater one
		try(s.SessionAttach(ctx, &eipv1.SessionAttachParams{})).ok(t)
	}

	requireSame(t, &eipv1.EnvironmentReadinessResult{
		Ready: true, DeviceId: s.Descriptor().GetDeviceId(), Generation: s.Descriptor().GetGeneration(), SessionId: s.Descriptor().GetSessionId(),
	}, try(s.EnvironmentReadiness(ctx, &eipv1.EnvironmentReadinessParams{})).ok(t))
	try(s.FileStat(ctx, &eipv1.FileStatParams{Path: "/"})).ok(t)
}

func TestASessionThatCannotBeAsAskedIsRefused(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Config{})
	in := func(directory string) *eipv1.SessionConfiguration {
		return &eipv1.SessionConfiguration{WorkingDirectory: directory}
	}
	require.NoError(t, os.Mkdir(d.Path("shut"), 0))
	incompatible := []*eipv1.SessionOpenParams{{ExpectedDeviceId: "another"}, {ExpectedGeneration: d.Descriptor().GetGeneration() ^ 2}}
	if !d.Dialect().HasOwnerEpochs() {
		incompatible = append(incompatible, &eipv1.SessionOpenParams{ProtocolVersion: "9.9"})
	}
	for want, changes := range map[eipv1.ErrorType_Enum][]*eipv1.SessionOpenParams{
		eipv1.ErrorType_PROTOCOL_INCOMPATIBLE: incompatible,
		eipv1.ErrorType_UNSUPPORTED:           {{RequiredMethods: []string{"computer.click"}}},
		eipv1.ErrorType_NOT_FOUND_OR_DENIED: {
			{Configuration: in(d.Path("absent"))}, {Configuration: in(d.Write(t, "file", ""))}, {Configuration: in(d.Path("shut"))},
		},
	} {
		for _, change := range changes {
			params := openParams(d)
			proto.Merge(params, change)
			try(d.SessionOpen(harness.Context(t), params)).fails(t, want)
		}
	}
}

func TestAnEgressPolicyIsRefusedRatherThanIgnored(t *testing.T) {
	t.Parallel()
	d := harness.Start(t, harness.Config{Env: []string{"A13N_ENVD_LOG_LEVEL=debug"}})
	const secret = "made-up-secret"
	allowlist := &eipv1.EgressDestinations_Allowlist{Allowlist: &eipv1.AllowedDestinations{Hosts: []string{"ok.test"}}}
	_, err := d.OpenSession(harness.Context(t), client.SessionOptions{Configuration: &eipv1.SessionConfiguration{Egress: &eipv1.EgressPolicy{
		Destinations: &eipv1.EgressDestinations{Mode: allowlist},
		Secrets:      []*eipv1.EgressSecret{{Env: "TOKEN", Value: secret, InjectHosts: []string{"ok.test"}}},
	}}})
	require.Contains(t, []eipv1.ErrorType_Enum{eipv1.ErrorType_UNSUPPORTED, eipv1.ErrorType_INVALID_PARAMS}, wire.TypeOf(err))
	require.ErrorContains(t, err, "egress")
	require.NoError(t, d.Close())
	require.NotContains(t, err.Error()+d.Log.String(), secret)
}

func TestTheWorkingDirectoryHasItsLinksResolved(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	s.Sh(t, "mkdir real; ln -s real link")
	options := client.SessionOptions{Configuration: &eipv1.SessionConfiguration{WorkingDirectory: s.Path("link")}}
	require.Equal(t, s.Path("real"), try(s.Daemon.OpenSession(s.Ctx, options)).ok(t).Descriptor().GetWorkingDirectory())
}

func TestDirectoriesAreListedWithoutASession(t *testing.T) {
	t.Parallel()
	list := func(d *harness.Daemon, path string, offset uint64) outcome[*eipv1.DirectoryListResult] {
		return try(d.DirectoryList(harness.Context(t), &eipv1.DirectoryListParams{
			ExpectedDeviceId: d.Descriptor().GetDeviceId(), ExpectedGeneration: d.Descriptor().GetGeneration(), Path: path, Offset: offset, Limit: 2,
		}))
	}
	s := harness.Open(t, harness.Config{})
	s.Sh(t, "mkdir .dot; mkdir -m 0 shut; touch file; ln -s .dot link")
	entry := func(name string) *eipv1.DirectoryEntry { return &eipv1.DirectoryEntry{Name: name, Path: s.Path(name)} }
	want := &eipv1.DirectoryListResult{Path: s.Workspace, ParentPath: filepath.Dir(s.Workspace)}
	want.Entries, want.NextOffset = []*eipv1.DirectoryEntry{entry(".dot"), entry("link")}, new(uint64(2))
	requireSame(t, want, list(s.Daemon, s.Workspace, 0).ok(t))
	want.Entries, want.NextOffset = []*eipv1.DirectoryEntry{entry("shut")}, nil
	requireSame(t, want, list(s.Daemon, s.Workspace, 2).ok(t))

	list(s.Daemon, s.Path("absent"), 0).fails(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED)
	require.Error(t, list(s.Daemon, s.Path("shut"), 0).err, "listing has the execution account's rights")
	list(harness.Start(t, harness.Config{Env: []string{"A13N_ENVD_DIRECTORY_DISCOVERY=false"}}), "/", 0).fails(t, eipv1.ErrorType_UNSUPPORTED)
}

func TestClosingASessionEndsItsWorkAndKeepsItsFiles(t *testing.T) {
	t.Parallel()
	s, nap, otherNap := harness.Open(t, harness.Config{}), harness.NewNap(), harness.NewNap()
	other := s.Daemon.Open(t)
	other.Spawn(t, napping(otherNap, "setsid NAP & wait"))
	running := meanwhile(func() (*eipv1.ShellExecResult, error) {
		return s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: napping(nap, "touch kept; setsid NAP & NAP")})
	})
	nap.Await(t, 2)
	otherNap.Await(t, 1)
	try(s.FileOpenWriter(s.Ctx, &eipv1.FileOpenWriterParams{Path: s.Path("unfinished"), Mode: eipv1.WriteMode_CREATE})).ok(t)

	require.NoError(t, s.Close(s.Ctx))
	require.Zero(t, nap.Count())
	require.Equal(t, 1, otherNap.Count())
	require.NotErrorIs(t, (<-running).err, context.Canceled, "the daemon answers the call")
	require.Equal(t, "kept\n", other.Sh(t, "ls -A"))
	try(s.SessionClose(s.Ctx, &eipv1.SessionCloseParams{})).fails(t, eipv1.ErrorType_NOT_INITIALIZED)
}

func TestHandlesBelongToOneSession(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{})
	other := s.Daemon.Open(t)
	p := s.Spawn(t, client.Argv("true"))
	other.Spawn(t, client.Argv("true"))
	requireForeign(t, other, p)
}

func requireForeign(t *testing.T, s *harness.Session, p *eipv1.ProcessInfo) {
	t.Helper()
	try(s.ProcessKill(s.Ctx, &eipv1.ProcessKillParams{Handle: p.GetHandle()})).fails(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED)
	try(s.OutputRead(s.Ctx, &eipv1.OutputReadParams{Reference: p.GetOutput().GetStdout().GetReference()})).fails(t, eipv1.ErrorType_INVALID_HANDLE)
}

func TestAnIdleSessionExpiresUnlessKeptAlive(t *testing.T) {
	t.Parallel()
	kept := harness.Open(t, harness.Config{Env: []string{"A13N_ENVD_IDLE_TIMEOUT_MS=4000", "A13N_ENVD_DISCONNECT_GRACE_MS=1000"}})
	idle, nap := kept.Daemon.Open(t), harness.NewNap()
	idle.Spawn(t, napping(nap, "NAP"))
	nap.Await(t, 1)
	require.NoError(t, idle.Detach(idle.Ctx))

	nap.Await(t, 0)
	try(idle.SessionKeepalive(idle.Ctx, &eipv1.SessionKeepaliveParams{})).fails(t, eipv1.ErrorType_NOT_INITIALIZED)
	kept.Sh(t, "true")
}

func TestACommandThatKillsItsWorkerEndsOnlyItsSession(t *testing.T) {
	t.Parallel()
	s, nap := harness.Open(t, harness.Config{}), harness.NewNap()
	other := s.Daemon.Open(t)
	s.Spawn(t, napping(nap, "setsid NAP & NAP"))
	nap.Await(t, 2)

	try(s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: napping(nap, "kill -KILL $PPID; NAP")})).fails(t, eipv1.ErrorType_UNKNOWN_OUTCOME)
	try(s.SessionKeepalive(s.Ctx, &eipv1.SessionKeepaliveParams{})).fails(t, eipv1.ErrorType_NOT_INITIALIZED)
	try(s.FileStat(s.Ctx, &eipv1.FileStatParams{Path: "/"})).fails(t, eipv1.ErrorType_NOT_INITIALIZED)
	nap.Await(t, 0)
	other.Sh(t, "true")
	s.Daemon.Open(t).Sh(t, "true")
}
