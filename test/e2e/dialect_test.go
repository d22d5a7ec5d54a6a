//go:build linux

package e2e

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

// The client's decoder is as strict as any: a field that its dialect lacks, or
// a required one left out, fails the call.
var versions = []eipv1.Version_Enum{
	eipv1.Version_EARLY_0_1, eipv1.Version_EIP_0_1, eipv1.Version_EIP_0_2, eipv1.Version_EIP_0_3, eipv1.Version_EIP_0_4,
}

func requireShapeOf(t *testing.T, version eipv1.Version_Enum, s *harness.Session) {
	t.Helper()
	session, epochs := try(s.EnvironmentDescribe(s.Ctx, &eipv1.EnvironmentDescribeParams{})).ok(t).GetSession(), version == eipv1.Version_EIP_0_4
	require.Equal(t, version, s.Daemon.Dialect().Version)
	require.Equal(t, version >= eipv1.Version_EIP_0_1, session.GetBoundary() != nil, version)
	require.Equal(t, version >= eipv1.Version_EIP_0_2, s.Daemon.Descriptor().GetSystemInfo() != nil, version)
	require.Equal(t, epochs, session.GetOwnerEpoch() != 0, version)
	require.Equal(t, epochs, session.GetLifecycle().GetDisconnectGraceMs() == 0, version)
	require.Equal(t, epochs, slices.Contains(session.GetAvailableMethods(), "session.detach"), version)
	require.Equal(t, "hi\n", s.Sh(t, "echo hi"))
}

func TestEveryDialectHasItsOwnShape(t *testing.T) {
	t.Parallel()
	harness.Over(t, []harness.Carrier{harness.Stdio, harness.WebSocket}, func(t *testing.T) {
		for _, version := range versions {
			s := harness.Open(t, harness.Config{Version: version})
			require.NoError(t, s.Detach(s.Ctx))
			s.Session = try(s.Daemon.AttachSession(s.Ctx, s.Descriptor())).ok(t)
			requireShapeOf(t, version, s)
		}
	})
}

func TestOneHTTPListenerSpeaksEveryDialectAtOnce(t *testing.T) {
	t.Parallel()
	server := harness.Serve(t, harness.Config{Carrier: harness.HTTP})
	var sessions []*harness.Session
	for _, version := range versions {
		sessions = append(sessions, server.Connect(t, client.Options{Version: version}).Open(t))
	}
	inParallel(t, len(sessions), 5, func(i, _ int) error {
		return try(sessions[i].Run(sessions[i].Ctx, client.Argv("true"), client.Streams{})).err
	})
	for i, s := range sessions {
		requireShapeOf(t, versions[i], s)
		// Nothing in a request tells the two shapes of 0.1 apart, so there the later greeting won.
		if versions[i] != eipv1.Version_EARLY_0_1 {
			requireShapeOf(t, versions[i], s.Daemon.Open(t))
		}
	}
}

func TestTheShapeOf01GoesByReleaseUnlessPinned(t *testing.T) {
	t.Parallel()
	early, late := eipv1.Version_EARLY_0_1, eipv1.Version_EIP_0_1
	for setting, shapes := range map[string]map[string]eipv1.Version_Enum{
		"auto":  {"0.0.33": early, "0.0.40": late, "0.2.0": late, "my own": early},
		"early": {"0.2.0": early},
		"late":  {"0.0.33": late},
	} {
		server := harness.Serve(t, harness.Config{Carrier: harness.HTTP, Env: []string{"A13N_ENVD_EIP_0_1_SHAPE=" + setting}})
		for release, shape := range shapes {
			requireShapeOf(t, shape, server.Connect(t, client.Options{Version: shape, Client: &eipv1.Software{Name: "host", Version: release}}).Open(t))
		}
	}
}

func TestAGreaterEpochTakesASessionOver(t *testing.T) {
	t.Parallel()
	harness.Over(t, dialled, func(t *testing.T) {
		server := harness.Serve(t, harness.Config{})
		first, rival := server.Connect(t, newest).Open(t), server.Connect(t, newest)
		process := first.Spawn(t, napping(harness.NewNap(), "NAP"))

		second := try(rival.AttachSession(first.Ctx, first.Descriptor())).ok(t)
		require.EqualValues(t, 2, second.Descriptor().GetOwnerEpoch())
		inspect := &eipv1.ProcessInspectParams{Handle: process.GetHandle()}
		require.Equal(t, eipv1.Phase_RUNNING, try(second.ProcessInspect(first.Ctx, inspect)).ok(t).GetProcess().GetStatus().GetPhase())
		try(first.ProcessInspect(first.Ctx, inspect)).fails(t, eipv1.ErrorType_CONFLICT)
		try(first.Daemon.AttachSession(first.Ctx, first.Descriptor())).fails(t, eipv1.ErrorType_CONFLICT)
	})
}

func TestADetachedSessionWorksOnAndTakesNoCalls(t *testing.T) {
	t.Parallel()
	s := harness.Open(t, harness.Config{Version: eipv1.Version_EIP_0_4})
	process := s.Spawn(t, withStdin(client.Argv("cat")))
	require.NoError(t, s.Detach(s.Ctx))
	write := &eipv1.ProcessWriteStdinParams{Handle: process.GetHandle(), Data: []byte("back"), CloseAfterWrite: true}
	try(s.ProcessWriteStdin(s.Ctx, write)).fails(t, eipv1.ErrorType_NOT_INITIALIZED)

	s.Session = try(s.Daemon.AttachSession(s.Ctx, s.Descriptor())).ok(t)
	try(s.ProcessWriteStdin(s.Ctx, write)).ok(t)
	require.Equal(t, "back", string(s.ReadAll(t, process.GetOutput().GetStdout())))
}

func TestASessionHasItsOwnLifecycleAndCommands(t *testing.T) {
	t.Parallel()
	sibling := harness.Open(t, harness.Config{Version: eipv1.Version_EIP_0_4})
	ctx := sibling.Ctx
	open := func(configuration *eipv1.SessionConfiguration) *client.Session {
		params := openParams(sibling.Daemon)
		params.Configuration = configuration
		return sibling.Daemon.JoinSession(try(sibling.Daemon.SessionOpen(ctx, params)).ok(t).GetSession())
	}

	filesOnly := open(&eipv1.SessionConfiguration{Commands: new(false)})
	try(filesOnly.EnvironmentReadiness(ctx, &eipv1.EnvironmentReadinessParams{})).ok(t)
	try(filesOnly.FileStat(ctx, &eipv1.FileStatParams{Path: "/"})).ok(t)
	try(filesOnly.ShellExec(ctx, &eipv1.ShellExecParams{Request: client.Argv("true")})).fails(t, eipv1.ErrorType_UNSUPPORTED)

	lifecycle := &eipv1.Lifecycle{IdleTimeoutMs: 1 << 40, MaxLifetimeMs: 100}
	brief := open(&eipv1.SessionConfiguration{Lifecycle: lifecycle})
	requireSame(t, lifecycle, brief.Descriptor().GetLifecycle())
	var err error
	harness.Until(t, "the Session ends although it is in use", func() bool {
		_, err = brief.SessionKeepalive(ctx, &eipv1.SessionKeepaliveParams{})
		return err != nil
	})
	require.ErrorContains(t, err, "max_lifetime_ms")
	require.Equal(t, "here\n", sibling.Sh(t, "echo here"))
}

func TestOnlyAClientThatAsksIsToldOfExtensions(t *testing.T) {
	t.Parallel()
	harness.Over(t, append([]harness.Carrier{harness.Stdio}, harness.Networked...), func(t *testing.T) {
		for _, asks := range []bool{false, true} {
			s := harness.Open(t, harness.Config{Version: eipv1.Version_EIP_0_4, Extensions: asks})
			require.Equal(t, asks || harness.CarrierOf(t) == harness.GRPC, slices.Contains(s.Descriptor().GetAvailableMethods(), "file.tree"))

			s.Sh(t, "mkdir -p a/b/c; touch z")
			tree := try(s.FileTree(s.Ctx, &eipv1.FileTreeParams{
				Root: s.Workspace, MaxDepth: 2, MaxEntries: 9, MaxDirectoryCalls: 9, MetadataByteLimit: 1 << 16, ResultByteLimit: 1 << 16,
			})).ok(t)
			var paths []string
			for _, entry := range tree.GetEntries() {
				paths = append(paths, entry.GetRelativePath())
			}
			require.ElementsMatch(t, []string{"a", "z", "a/b"}, paths)
		}
	})
}
