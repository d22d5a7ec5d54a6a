//go:build linux

package wsb

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/wincmd"
	"a13n-sandbox/cmd/internal/wincmd/wincmdtest"
)

const someoneElses = "0A0A0A0A-1111-4222-8333-444444444444"

// A user has a project, whose folder tools is the payload.
type user struct {
	*testing.T
	wsb  wincmdtest.State
	once *sandbox.Once
}

// TestOnAStandIn builds it once.
func TestOnAStandIn(t *testing.T) {
	wincmdtest.UseWSB(t)
	for name, run := range map[string]func(user){
		"APayloadIsNeededAndChecked":         aPayloadIsNeededAndChecked,
		"APayloadEndsAtItsLimits":            aPayloadEndsAtItsLimits,
		"APlanCreatesNothing":                aPlanCreatesNothing,
		"OnlyTheBundleIsMapped":              onlyTheBundleIsMapped,
		"TheOutcomeIsUnknownUnlessObserved":  theOutcomeIsUnknownUnlessObserved,
		"AFailedLaunchRemovesTheBundle":      aFailedLaunchRemovesTheBundle,
		"SomeoneElsesSandboxIsNeverStopped":  someoneElsesSandboxIsNeverStopped,
		"ATimeoutOrAnInterruptRemovesOurOwn": aTimeoutOrAnInterruptRemovesOurOwn,
		"MissingIsToldFromUnknown":           missingIsToldFromUnknown,
	} {
		t.Run(name, func(t *testing.T) {
			u := user{t, wincmdtest.NewWSB(t), &sandbox.Once{Argv: []string{`tools\setup.exe`}, Directory: t.TempDir(), Payloads: []string{"tools"}}}
			u.wsb.Set("exit", "3")
			u.write("tools/setup.exe", "MZ")
			run(u)
		})
	}
}

func (u user) path(name string) string { return filepath.Join(u.once.Directory, name) }

func (u user) write(name, text string) {
	require.NoError(u, os.MkdirAll(filepath.Dir(u.path(name)), 0o700))
	require.NoError(u, os.WriteFile(u.path(name), []byte(text), 0o600))
}

func (u user) refusal() error {
	_, err := Driver{}.Plan(u.Context(), u.once)
	return err
}

func (u user) launch() (*Window, error) {
	u.Helper()
	plan, err := Driver{}.Plan(u.Context(), u.once)
	require.NoError(u, err)
	return plan.Launch(u.Context())
}

func (u user) run(ctx context.Context) (*Window, Outcome) {
	u.Helper()
	w, err := u.launch()
	require.NoError(u, err)
	return w, w.Run(ctx)
}

func (u user) requireNoBundle() {
	u.Helper()
	entries, err := os.ReadDir(os.TempDir())
	require.NoError(u, err)
	require.Empty(u, entries)
}

func aPayloadIsNeededAndChecked(u user) {
	u.write("tools/a/b/file", "")
	for cause, create := range map[string]func(path string) error{
		"it is a link or a reparse point": func(path string) error { return os.Symlink("file", path) },
		"neither a file nor a directory":  func(path string) error { return syscall.Mkfifo(path, 0o600) },
	} {
		require.NoError(u, create(u.path("tools/a/b/odd")))
		require.ErrorContains(u, u.refusal(), `"tools/a/b/odd"`)
		require.ErrorContains(u, u.refusal(), cause)
		require.NoError(u, os.Remove(u.path("tools/a/b/odd")))
	}
	require.NoError(u, os.Symlink("tools", u.path("linked")))
	for cause, payloads := range map[string][]string{
		"name one": nil, "overlaps": {"tools", "tools/a"}, "outside": {".."}, "does not exist": {"missing"},
		"a link or": {"linked"}, "symbolic link": {"linked/setup.exe"},
	} {
		u.once.Payloads = payloads
		require.ErrorContains(u, u.refusal(), cause)
	}
	u.once.Payloads = []string{"tools"}
	require.NoError(u, u.refusal())
	u.Setenv("TMPDIR", u.path("tools/a"))
	require.ErrorContains(u, u.refusal(), "where its copy would be made")
}

func aPayloadEndsAtItsLimits(u user) {
	require.NoError(u, os.Truncate(u.path("tools/setup.exe"), 1<<30+1))
	require.ErrorContains(u, u.refusal(), "more than 1 GiB")
	u.write("tools/setup.exe", "")
	for i := range 9_999 {
		require.NoError(u, os.Link(u.path("tools/setup.exe"), u.path(fmt.Sprint("tools/", i))))
	}
	require.ErrorContains(u, u.refusal(), "more than 10,000 entries")
}

func aPlanCreatesNothing(u user) {
	plan, err := Driver{}.Plan(u.Context(), u.once)
	require.NoError(u, err)
	var outline sandbox.Outline
	plan.Describe(&outline)
	require.Equal(u, `payload: a copy of tools (entries: 2, size: 2 bytes), read-only in C:\WDAShare\payload`, outline.Facts[0].String())
	u.requireNoBundle()
	require.Empty(u, u.wsb.Get("log"))
}

func onlyTheBundleIsMapped(u user) {
	temporary := filepath.Join(os.TempDir(), `O'Neil & <Söhne> "ltd"`)
	require.NoError(u, os.Mkdir(temporary, 0o700))
	u.Setenv("TMPDIR", temporary)
	u.write("tools/.env", "TOKEN=secret")
	u.write("other", "")
	w, outcome := u.run(u.Context())
	require.Equal(u, Outcome{ExitCode: new(int32(3))}, outcome)
	require.Equal(u, temporary, filepath.Dir(w.CleanupPath))
	bundle := filepath.Join(w.CleanupPath, bundleName)
	require.Equal(u, onlyBundle(wincmd.Path(bundle)), parseXML(u, u.wsb.Get("configuration")))
	var names []string
	require.NoError(u, filepath.WalkDir(bundle, func(path string, _ os.DirEntry, err error) error {
		names = append(names, strings.TrimPrefix(path, bundle))
		return err
	}))
	require.Equal(u, []string{"", "/payload", "/payload/tools", "/payload/tools/setup.exe", "/run.ps1"}, names)
	require.Equal(u, strings.ToUpper(w.ID), u.wsb.Get("running"), "its window stays open")

	_, err := u.launch()
	require.ErrorContains(u, err, "close it first")
	require.DirExists(u, bundle)
	u.wsb.Unset("running")
	u.run(u.Context())
	require.NoDirExists(u, w.CleanupPath, "the next launch removes it")
}

func theOutcomeIsUnknownUnlessObserved(u user) {
	for answer, want := range map[string]*int32{
		"0": new(int32(0)), "3221225477": new(int32(-1073741819)), "-1073741819": new(int32(-1073741819)), "closed": nil, "null": nil, `"0"`: nil,
	} {
		u.wsb.Set("exit", answer)
		w, outcome := u.run(u.Context())
		require.Equal(u, want, outcome.ExitCode, answer)
		require.Equal(u, want == nil, outcome.Cause != nil, answer)
		require.DirExists(u, w.CleanupPath)
		u.wsb.Unset("running")
	}
}

func aFailedLaunchRemovesTheBundle(u user) {
	for _, verb := range []string{"list", "start", "connect"} {
		u.wsb.Set("fail", verb)
		_, err := u.launch()
		require.ErrorContains(u, err, "wsb "+verb)
		require.Empty(u, u.wsb.Get("running"))
		u.requireNoBundle()
	}
	u.wsb.Set("fail", "connect stop")
	_, err := u.launch()
	require.ErrorContains(u, err, "`wsb stop --id "+strings.ToLower(u.wsb.Get("running"))+"` ends it")
	u.requireNoBundle()
}

func someoneElsesSandboxIsNeverStopped(u user) {
	for file, cause := range map[string]string{"running": "close it first", "rival": "only one running instance"} {
		u.wsb.Unset("running")
		u.wsb.Set(file, someoneElses)
		_, err := u.launch()
		require.ErrorContains(u, err, cause)
		require.Equal(u, someoneElses, u.wsb.Get("running"))
		u.requireNoBundle()
	}

	// Ours is closed, and another is started, before we are interrupted.
	u.wsb.Unset("running")
	u.wsb.Unset("rival")
	w, err := u.launch()
	require.NoError(u, err)
	u.wsb.Set("running", someoneElses)
	ctx, cancel := context.WithCancel(u.Context())
	cancel()
	require.True(u, w.Run(ctx).IsRemoved)
	require.Equal(u, someoneElses, u.wsb.Get("running"))
	require.NotContains(u, u.wsb.Get("log"), "stop")
}

func aTimeoutOrAnInterruptRemovesOurOwn(u user) {
	u.wsb.Set("exit", "never")
	interrupted, cancel := context.WithCancel(u.Context())
	cancel()
	for timeout, ctx := range map[time.Duration]context.Context{0: interrupted, 100 * time.Millisecond: u.Context()} {
		u.once.Timeout = timeout
		_, outcome := u.run(ctx)
		require.Error(u, outcome.Cause)
		require.Equal(u, Outcome{Cause: outcome.Cause, HasTimedOut: timeout > 0, IsRemoved: true}, outcome)
		require.Empty(u, u.wsb.Get("running"))
		u.requireNoBundle()
	}
}

func missingIsToldFromUnknown(u user) {
	require.NoError(u, Driver{}.Examine(u.Context()))
	u.wsb.Set("fail", "list")
	err := Driver{}.Examine(u.Context())
	require.ErrorContains(u, err, "0x80004005")
	require.False(u, sandbox.IsUnavailable(err))
	u.Setenv("PATH", u.TempDir())
	require.True(u, sandbox.IsUnavailable(Driver{}.Examine(u.Context())))
	require.ErrorContains(u, u.refusal(), "Containers-DisposableClientVM")
}
