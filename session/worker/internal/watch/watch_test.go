package watch

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A fixture runs its watch only once an event is asked for, so all that came before is one batch.
type fixture struct {
	*testing.T
	root  string
	watch *Watch
	lines *bufio.Scanner
	marks int
}

func newFixture(t *testing.T, script string) *fixture {
	f := &fixture{T: t, root: t.TempDir() + "/root"}
	require.NoError(t, os.Mkdir(f.root, 0o755))
	f.do(script)
	return f
}

func (f *fixture) open(params *eipv1.WatchOpenParams) *fixture {
	params.Path = f.root + params.GetPath()
	var err error
	f.watch, err = Open(params)
	require.NoError(f, err)
	f.Cleanup(f.watch.Close)
	return f
}

func watching(t *testing.T, script string) *fixture {
	return newFixture(t, script).open(&eipv1.WatchOpenParams{})
}

func (f *fixture) do(script string) {
	f.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = f.root
	printed, err := command.CombinedOutput()
	require.NoError(f, err, "%s", printed)
}

// next returns an event, such as "CREATED /directory/", or "end".
func (f *fixture) next() string {
	f.Helper()
	if f.lines == nil {
		ctx, cancel := context.WithTimeout(f.Context(), time.Minute)
		r, w := io.Pipe()
		f.Cleanup(func() { cancel(); r.Close() })
		go func() { w.CloseWithError(f.watch.Run(ctx, w)) }()
		f.lines = bufio.NewScanner(r)
	}
	if !f.lines.Scan() {
		require.NoError(f, f.lines.Err())
		return "end"
	}
	var e eipv1.WatchEvent
	require.NoError(f, wire.UnmarshalJSON(f.lines.Bytes(), wire.Newest, &e))
	if e.GetDirectory() {
		e.Path += "/"
	}
	return e.GetChange().String() + " " + strings.TrimPrefix(e.GetPath(), f.root)
}

// events returns those of every change so far.
func (f *fixture) events() (events []string) {
	f.Helper()
	f.marks++
	mark := "/mark" + strconv.Itoa(f.marks)
	require.NoError(f, os.Symlink("x", f.root+mark))
	for e := f.next(); e != "CREATED "+mark; e = f.next() {
		require.NotEqual(f, "end", e)
		events = append(events, e)
	}
	return events
}

func TestChangesAreMerged(t *testing.T) {
	const stage = ".eip-stage-0123456789abcdef0123456789abcdef"
	for script, want := range map[string][]string{
		`echo 1 >new; echo 2 >>new; chmod +x new`:     {"CREATED /new"},
		`echo 1 >>d/f; echo 2 >>d/f`:                  {"MODIFIED /d/f"},
		`echo 1 >f; rm f`:                             {"REMOVED /f"},
		`echo 1 >f.tmp; mv f.tmp f`:                   {"MODIFIED /f"},
		`mv f f~; echo 1 >f; rm f~`:                   {"MODIFIED /f"},
		`echo 1 >` + stage + `; mv .eip* f`:           {"MODIFIED /f"},
		`echo 1 >` + stage:                            nil,
		`mv f g`:                                      {"REMOVED /f", "CREATED /g"},
		`rm f; mkdir f`:                               {"REMOVED /f", "CREATED /f/"},
		`mkdir -p a/b; echo 1 >a/b/f`:                 {"CREATED /a/", "CREATED /a/b/", "CREATED /a/b/f"},
		`chmod 700 d`:                                 {"MODIFIED /d/"},
		`touch "d/$(printf '\377')"`:                  {"MODIFIED /d/"},
		`ln -s d l; touch ../beside; cat f; ls -R . `: {"CREATED /l"},
	} {
		f := watching(t, `mkdir d; touch f d/f`)
		f.do(script)
		require.Equal(t, want, f.events(), script)
	}
}

func TestAFileWithNoNameIsNotReported(t *testing.T) {
	f := watching(t, ``)
	file, err := os.OpenFile(f.root, unix.O_TMPFILE|os.O_WRONLY, 0o600)
	require.NoError(t, err)
	require.NoError(t, file.Chmod(0o644))
	require.NoError(t, file.Close())
	require.Empty(t, f.events())
}

func TestDirectoriesAreFollowedAsTheyMove(t *testing.T) {
	f := watching(t, `mkdir -p ../in/sub`)
	for _, step := range []struct{ script, want string }{
		{`mv ../in a`, "CREATED /a/, CREATED /a/sub/"},
		{`mv a b`, "REMOVED /a/, CREATED /b/, CREATED /b/sub/"},
		{`ln -s x b/sub/l`, "CREATED /b/sub/l"},
		{`mv b ../out`, "REMOVED /b/"},
		{`touch ../out/sub/f`, ""},
	} {
		f.do(step.script)
		require.Equal(t, step.want, strings.Join(f.events(), ", "), step.script)
	}
}

func TestADirectoryReplacedBeforeItsNoticesAreReadLeavesNoGhost(t *testing.T) {
	f := watching(t, `mkdir d e; touch d/f`)
	f.do(`chmod 700 d; rm d/f; mv -T e d`)
	events := f.events()
	require.Contains(t, events, "REMOVED /d/")
	require.Contains(t, events[slices.Index(events, "REMOVED /d/"):], "CREATED /d/")
}

func TestEventsLeadToTheTreeAsItIs(t *testing.T) {
	f := watching(t, ``)
	believed := map[string]bool{}
	name := rapid.Map(rapid.StringMatching(`(/[ab]){1,3}`), func(name string) string { return f.root + name })
	rapid.Check(t, func(t *rapid.T) {
		for range rapid.IntRange(1, 30).Draw(t, "steps") {
			a, b := name.Draw(t, "a"), name.Draw(t, "b")
			_ = rapid.SampledFrom([]func() error{ // many cannot be done
				func() error { return os.MkdirAll(a, 0o755) },
				func() error { return os.WriteFile(a, []byte("x"), 0o644) },
				func() error { return os.RemoveAll(a) },
				func() error { return unix.Rename(a, b) },
				func() error { return unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, unix.RENAME_EXCHANGE) },
			}).Draw(t, "step")()
		}
		for _, e := range f.events() {
			change, path, _ := strings.Cut(e, " ")
			bare := strings.TrimSuffix(path, "/")
			if change != "REMOVED" {
				believed[bare] = true
				continue
			}
			for known := range believed {
				if known == bare || strings.HasPrefix(known, bare+"/") {
					delete(believed, known)
				}
			}
		}
		actual := map[string]bool{}
		require.NoError(t, filepath.WalkDir(f.root, func(path string, entry fs.DirEntry, err error) error {
			if path != f.root && entry.Type() != fs.ModeSymlink {
				actual[strings.TrimPrefix(path, f.root)] = true
			}
			return err
		}))
		require.Equal(t, actual, believed)
	})
}

func TestIgnoredPathsAreNeitherReportedNorWatched(t *testing.T) {
	f := newFixture(t, `mkdir -p build/sub`).open(&eipv1.WatchOpenParams{Ignore: []string{"build/", "*.log", "!keep.log"}})
	require.Len(t, f.watch.tree.watched, 1)
	f.do(`touch build/sub/f a.log keep.log; mkdir -p d/build`)
	require.Equal(t, []string{"CREATED /keep.log", "CREATED /d/"}, f.events())
}

func TestAWatchNeedNotBeRecursive(t *testing.T) {
	f := newFixture(t, `mkdir d`).open(&eipv1.WatchOpenParams{Recursive: new(false)})
	f.do(`touch d/f; mkdir -p e/sub`)
	require.Equal(t, []string{"CREATED /e/"}, f.events())
}

func TestAWatchOnAFileOutlastsASave(t *testing.T) {
	f := newFixture(t, `touch f`).open(&eipv1.WatchOpenParams{Path: "/f"})
	f.do(`mv f f~; touch f other`)
	require.Equal(t, "MODIFIED /f", f.next())
	f.do(`rm f`)
	require.Equal(t, []string{"REMOVED /f", "end"}, []string{f.next(), f.next()})
}

func TestAWatchEndsWithItsRoot(t *testing.T) {
	for _, script := range []string{`rmdir a/b`, `mv a/b c`, `mv a c`, `rmdir a/b; mkdir a/b`} {
		f := newFixture(t, `mkdir -p a/b`).open(&eipv1.WatchOpenParams{Path: "/a/b"})
		held, err := os.Open(f.root + "/a/b") // as by a shell that works in it
		require.NoError(t, err)
		f.do(script)
		require.Equal(t, []string{"REMOVED /a/b/", "end"}, []string{f.next(), f.next()}, script)
		require.NoError(t, held.Close())
	}
}

func TestTheWatchGoesOnAfterTheKernelOverflows(t *testing.T) {
	text, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	require.NoError(t, err)
	limit, err := strconv.Atoi(strings.TrimSpace(string(text)))
	require.NoError(t, err)
	f := watching(t, `touch 0 1; mkdir old`)
	for i := range limit + 1 { // by turns, or the kernel would merge them
		require.NoError(t, os.Chmod(fmt.Sprint(f.root, "/", i%2), 0o600))
	}
	f.do(`mkdir unseen; mv old moved`)
	for e := f.next(); e != "OVERFLOW /"; e = f.next() {
		require.Regexp(t, "^MODIFIED /[01]$", e)
	}
	f.do(`ln -s x unseen/l; ln -s x moved/l`)
	require.Equal(t, []string{"CREATED /unseen/l", "CREATED /moved/l"}, f.events())
}

func TestTheWatchGoesOnAfterTooMuchIsPending(t *testing.T) {
	deep := strings.Repeat("/"+strings.Repeat("d", 250), 12)
	f := watching(t, `mkdir -p ../in`+deep)
	for i := range maxPendingBytes / len(deep) {
		require.NoError(t, os.Symlink("x", fmt.Sprint(f.root, "/../in", deep, "/", i)))
	}
	f.do(`mv ../in .`)
	require.Equal(t, "OVERFLOW /", f.next())
	f.do(`rm in` + deep + `/0`)
	require.Equal(t, []string{"REMOVED /in" + deep + "/0"}, f.events())
}

func TestRunReleasesTheQueue(t *testing.T) {
	f := watching(t, ``)
	f.do(`touch f`)
	r, w := io.Pipe()
	r.Close()
	require.ErrorIs(t, f.watch.Run(t.Context(), w), io.ErrClosedPipe)
	require.ErrorIs(t, f.watch.kernel.file.Close(), os.ErrClosed)

	f = watching(t, ``)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, f.watch.Run(ctx, io.Discard), context.Canceled)
	require.ErrorIs(t, f.watch.kernel.file.Close(), os.ErrClosed)
}

func TestAMissingRootIsNotFound(t *testing.T) {
	_, err := Open(&eipv1.WatchOpenParams{Path: t.TempDir() + "/missing"})
	require.Equal(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED, wire.TypeOf(err))
}

func TestRunningOutOfWatchesNamesTheSysctl(t *testing.T) {
	const variable = "WATCH_TEST_CHILD"
	if os.Getenv(variable) == "" {
		child := exec.Command("/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), variable+"=1")
		child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWUSER, UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}}
		printed, err := child.CombinedOutput()
		if child.Process == nil && os.Getenv("CI") != "true" {
			t.Skip("needs user namespaces:", err)
		}
		require.NoError(t, err, "%s", printed)
		return
	}
	// This limit is the user namespace's own.
	require.NoError(t, os.WriteFile("/proc/sys/user/max_inotify_watches", []byte("20"), 0))
	f := watching(t, ``)
	f.do(`mkdir $(seq 30)`)
	require.ErrorContains(t, f.watch.Run(t.Context(), io.Discard), "fs.inotify.max_user_watches")
	_, err := Open(&eipv1.WatchOpenParams{Path: f.root})
	require.ErrorContains(t, err, "fs.inotify.max_user_watches")
}
