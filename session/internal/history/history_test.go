package history

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/historydir"
	"a13n-sandbox/proto/wire"
)

// A bench is a History of one directory, whose processes are the test's children.
type bench struct {
	*History
	t    testing.TB
	root string
	tree Tree
	// store can be changed before a restart.
	store string
}

func newBench(t testing.TB) *bench {
	root, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	b := &bench{t: t, root: root, tree: Tree{Path: root, Source: root}, store: t.TempDir()}
	b.restart()
	t.Cleanup(func() { b.Close() })
	return b
}

// restart loses all that a kill would.
func (b *bench) restart() {
	if b.History != nil {
		b.Close()
	}
	b.History = New(Options{
		Directory: b.store, Workspace: b.root, Trees: []Tree{b.tree}, ResponseBytes: 1 << 20,
		Workers: func() []int { return []int{os.Getpid()} }, Settle: func() {}, Log: zap.NewNop(),
	})
	b.Resume(b.t.Context())
}

// mount gives this goroutine mounts of its own, for good.
func (b *bench) mount(kind, at, options string) {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil && os.Getenv("CI") != "true" {
		b.t.Skip("needs root, and namespaces")
	}
	require.NoError(b.t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	require.NoError(b.t, unix.Mount(kind, at, kind, 0, options))
	b.t.Cleanup(func() { require.NoError(b.t, unix.Unmount(at, unix.MNT_DETACH)) })
}

func (b *bench) start(params *eipv1.HistoryStartParams) {
	b.t.Helper()
	params.Workspace = b.root
	_, err := b.Start(b.t.Context(), params)
	require.NoError(b.t, err)
}

func (b *bench) sh(script string) {
	b.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = b.root
	output, err := cmd.CombinedOutput()
	require.NoError(b.t, err, "%s", output)
}

func (b *bench) write(name string, content []byte) {
	b.t.Helper()
	require.NoError(b.t, os.WriteFile(filepath.Join(b.root, name), content, 0o644))
}

func (b *bench) read(name string) string {
	b.t.Helper()
	content, err := os.ReadFile(filepath.Join(b.root, name))
	require.NoError(b.t, err)
	return string(content)
}

func (b *bench) step() *eipv1.HistoryRecordResult {
	b.t.Helper()
	result, err := b.Record(b.t.Context(), &eipv1.HistoryRecordParams{Cause: eipv1.StepCause_COMMAND})
	require.NoError(b.t, err)
	return result
}

// changed records a step, and returns the names in it.
func (b *bench) changed() (names []string) {
	b.t.Helper()
	result, err := b.Changes(b.t.Context(), &eipv1.HistoryChangesParams{From: b.current.number})
	require.NoError(b.t, err)
	for _, c := range result.GetChanges() {
		names = append(names, strings.TrimPrefix(string(c.GetPath()), b.root+"/"))
	}
	return names
}

func (b *bench) move(way eipv1.HistoryWay_Enum, step uint64) *eipv1.HistoryMoveResult {
	b.t.Helper()
	result, err := b.Move(b.t.Context(), &eipv1.HistoryMoveParams{Way: way, Step: step})
	require.NoError(b.t, err)
	return result
}

func (b *bench) undo() *eipv1.HistoryMoveResult { return b.move(eipv1.HistoryWay_UNDO, 0) }

// survey describes each entry below the root, with none of the package's code. The time comes last, after an @.
func (b *bench) survey() map[string]string {
	b.t.Helper()
	found := map[string]string{}
	require.NoError(b.t, filepath.WalkDir(b.root, func(path string, _ fs.DirEntry, err error) error {
		var status unix.Stat_t
		require.NoError(b.t, err)
		require.NoError(b.t, unix.Lstat(path, &status))
		var content []byte
		switch status.Mode & unix.S_IFMT {
		case unix.S_IFREG:
			content, err = os.ReadFile(path)
		case unix.S_IFLNK:
			target, _ := os.Readlink(path)
			content = []byte(target)
		case unix.S_IFDIR:
			status.Mtim = unix.Timespec{}
		}
		note := make([]byte, 16)
		n, _ := unix.Lgetxattr(path, "user.note", note)
		found[path] = fmt.Sprintf("%o %d:%d %x %q @%v", status.Mode, status.Uid, status.Gid, sha256.Sum256(content), note[:max(n, 0)], status.Mtim)
		return err
	}))
	return found
}

func (b *bench) packBytes() (total int64) {
	sizes, err := b.contents.packSizes()
	require.NoError(b.t, err)
	for _, size := range sizes {
		total += size
	}
	return total
}

func TestAMoveFollowsNoLinkThatTakesADirectorysPlace(t *testing.T) {
	b, outside := newBench(t), t.TempDir()
	b.sh("mkdir d; echo old >d/file")
	b.start(&eipv1.HistoryStartParams{})
	b.sh("echo new >d/file")
	b.step()
	planned := b.files.plan(b.wayTo(b.steps[0]))
	b.sh("rm -r d; ln -s " + outside + " d") // as a process that is not frozen could
	require.ErrorIs(t, b.files.restore(planned, newDraftName())[b.root+"/d/file"], unix.ELOOP)
	require.NoFileExists(t, outside+"/file")
}

func TestAFilesCapabilitiesComeBack(t *testing.T) {
	b := newBench(t)
	b.write("ping", nil)
	netRaw := append([]byte{1, 0, 0, 2, 0, 1 << (unix.CAP_NET_RAW - 8)}, make([]byte, 14)...)
	if unix.Setxattr(b.root+"/ping", "security.capability", netRaw, 0) != nil && os.Getenv("CI") != "true" {
		t.Skip("needs root")
	}
	b.start(&eipv1.HistoryStartParams{})
	b.sh("chown 1 ping")
	b.undo()
	restored := make([]byte, len(netRaw))
	_, err := unix.Getxattr(b.root+"/ping", "security.capability", restored)
	require.NoError(t, err)
	require.Equal(t, netRaw, restored)
}

func TestAStepReadsOnlyWhatHasChanged(t *testing.T) {
	b := newBench(t)
	b.sh("mkdir -p a/b c; echo 1 >a/b/one; echo 2 >a/two; echo 3 >c/three")
	time.Sleep(50 * time.Millisecond) // for the files to have settled
	b.start(&eipv1.HistoryStartParams{})
	wasRead := func() (names []string) {
		b.files.walk(func(_ *directory, name string, n *node) {
			if n.readIn == b.files.passes {
				names = append(names, name)
			}
		})
		return names
	}
	b.sh("cp -p a/b/one old; echo 9 >a/b/one; touch -r old a/b/one; rm old")
	require.Equal(t, []string{"a/b/one"}, b.changed())
	require.Equal(t, []string{"one"}, wasRead())
	require.False(t, b.step().GetRecorded())
	require.Empty(t, wasRead())

	b.sh("echo 8 >a/two")
	b.restart()
	require.NotContains(t, wasRead(), "three")
	require.Equal(t, eipv1.StepCause_FOUND, b.current.cause)
	b.undo()
	require.Equal(t, "2\n", b.read("a/two"))
}

func TestAnOverflowEndsInAScan(t *testing.T) {
	b := newBench(t)
	b.sh("mkdir quiet; touch 0 1")
	b.start(&eipv1.HistoryStartParams{})
	text, err := os.ReadFile("/proc/sys/fs/inotify/max_queued_events")
	require.NoError(t, err)
	var room int
	_, err = fmt.Sscan(string(text), &room)
	require.NoError(t, err)

	b.files.watcher.mu.Lock() // so that nothing drains the queue
	for i := range room + 1 {
		require.NoError(t, os.Chmod(filepath.Join(b.root, fmt.Sprint(i%2)), 0o644))
	}
	b.write("quiet/unheard", nil)
	b.files.watcher.mu.Unlock()
	require.Contains(t, b.changed(), "quiet/unheard")
}

// mapper maps the file "mapped", and for each line of its input writes a byte through the mapping.
const mapper = `
import mmap, sys
with open("mapped", "r+b") as f: m = mmap.mmap(f.fileno(), 0)
for line in sys.stdin:
    m[0] = ord(line[0])
    print(flush=True)
`

func TestWritersAreFollowedAndBlockAMove(t *testing.T) {
	b := newBench(t)
	b.sh("printf 0 >mapped; : >log")
	b.start(&eipv1.HistoryStartParams{})
	cmd := exec.Command("sh", "-c", `exec python3 -c "$0" 3>>log 4<mapped`, mapper)
	cmd.Dir = b.root
	in, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	defer in.Close()
	for _, digit := range "123" {
		fmt.Fprintf(in, "%c\n", digit)
		_, err := out.Read(make([]byte, 1))
		require.NoError(t, err)
		time.Sleep(30 * time.Millisecond) // for the file to have settled
		require.Equal(t, []string{"mapped"}, b.changed())
	}

	b.sh("echo other >other")
	require.True(t, b.undo().GetMoved(), "it writes no file of that step")
	b.sh("echo line >>log")
	for target, name := range map[uint64]string{2: "mapped", 3: "log"} {
		refused := b.move(eipv1.HistoryWay_TO, target)
		require.False(t, refused.GetMoved())
		require.Equal(t, filepath.Join(b.root, name), string(refused.GetWriters()[0].GetPath()))
		require.EqualValues(t, cmd.Process.Pid, refused.GetWriters()[0].GetPid())
	}
	require.Equal(t, "3line\n", b.read("mapped")+b.read("log"))

	moved, err := b.Move(t.Context(), &eipv1.HistoryMoveParams{Way: eipv1.HistoryWay_TO, Step: 1, Kill: true})
	require.NoError(t, err)
	require.True(t, moved.GetMoved())
	require.ErrorContains(t, cmd.Wait(), "killed")
	require.Equal(t, "1", b.read("mapped")+b.read("log"))
}

func TestTheBudgetMergesTheOldestAndKeepsTheStartAndPins(t *testing.T) {
	const size, budget = 100_000, 1_000_000
	b := newBench(t)
	version := func(n uint64) []byte { return bytes.Repeat([]byte{byte(n)}, size) }
	b.write("file", version(0))
	b.start(&eipv1.HistoryStartParams{BudgetBytes: budget})
	for n := uint64(1); n <= 60; n++ {
		b.write("file", version(n))
		_, err := b.Record(t.Context(), &eipv1.HistoryRecordParams{Cause: eipv1.StepCause_COMMAND, Pin: map[uint64]string{5: "kept"}[n]})
		require.NoError(t, err)
		require.Less(t, b.packBytes(), int64(2*budget))
	}
	b.restart()
	list, err := b.List(t.Context(), &eipv1.HistoryListParams{})
	require.NoError(t, err)
	require.Greater(t, len(list.GetSteps()), 6)
	pinned, merged := list.GetSteps()[1], list.GetSteps()[2]
	require.Equal(t, []uint64{1, 5, 6}, []uint64{pinned.GetFirstNumber(), pinned.GetNumber(), merged.GetFirstNumber()})
	_, err = b.Move(t.Context(), &eipv1.HistoryMoveParams{Way: eipv1.HistoryWay_TO, Step: 7})
	require.ErrorContains(t, err, "outgrew its budget")
	for _, n := range []uint64{59, 5, 0} {
		b.move(eipv1.HistoryWay_TO, n)
		require.Equal(t, string(version(n)), b.read("file"))
	}
}

func TestWhatAMoveMustLeaveDoesNotHoldUpTheNext(t *testing.T) {
	b := newBench(t)
	b.start(&eipv1.HistoryStartParams{BudgetBytes: 1 << 20, LeftOut: []string{b.root + "/config/agent"}})
	b.sh("echo 1 >first")
	b.step()
	b.sh("mkdir -p config/agent; echo state >config/agent/own; truncate -s 1T huge")
	require.Equal(t, []string{"config", "huge"}, b.changed())

	require.Equal(t, [][]byte{[]byte(b.root + "/huge")}, b.undo().GetTooLarge())
	b.restart()
	require.Zero(t, b.undo().GetTo().GetNumber())
	require.NoFileExists(t, b.root+"/first")
	require.FileExists(t, b.root+"/huge")
	require.Equal(t, "state\n", b.read("config/agent/own"))
}

func TestAFullDiskFailsAStepAndLosesNothing(t *testing.T) {
	b := newBench(t)
	b.mount("tmpfs", b.store, "size=256k")
	b.start(&eipv1.HistoryStartParams{})
	require.NoError(t, os.WriteFile(b.store+"/ballast", make([]byte, 200<<10), 0o600))
	b.write("file", bytes.Repeat([]byte{1}, 100<<10))
	_, err := b.Move(t.Context(), &eipv1.HistoryMoveParams{Way: eipv1.HistoryWay_TO})
	require.Equal(t, eipv1.ErrorType_QUOTA_EXCEEDED, wire.TypeOf(err), "%v", err)

	require.NoError(t, os.Remove(b.store+"/ballast"))
	b.undo()
	b.move(eipv1.HistoryWay_REDO, 0)
	require.Len(t, b.read("file"), 100<<10)
}

func TestADamagedContentIsNeverRestored(t *testing.T) {
	b := newBench(t)
	b.sh("echo old >file")
	b.start(&eipv1.HistoryStartParams{})
	require.NoError(t, os.WriteFile(filepath.Join(b.store, b.contents.sharedID.name()), []byte("bad\n"), 0))
	b.sh("echo new >file")
	_, err := b.Move(t.Context(), &eipv1.HistoryMoveParams{Way: eipv1.HistoryWay_UNDO})
	require.Equal(t, eipv1.ErrorType_INTEGRITY_MISMATCH, wire.TypeOf(err), "%v", err)
	require.Equal(t, "new\n", b.read("file"))
	require.Len(t, b.survey(), 2)
}

func TestAMoveThatWasKilledIsFinished(t *testing.T) {
	b := newBench(t)
	b.sh("mkdir d; echo 1 >d/one; echo 2 >d/two")
	b.start(&eipv1.HistoryStartParams{})
	want := b.survey()
	b.sh("rm -r d; echo 3 >three")
	b.step()
	move := &intent{redo: []uint64{1}, draft: newDraftName()}
	require.NoError(t, b.commit(move))
	b.sh("rm three; mkdir -m 700 d; echo 1 >d/one; echo half >d/" + move.draft)

	b.restart()
	require.Equal(t, want, b.survey())
	require.Len(t, b.steps, 2)
	b.move(eipv1.HistoryWay_REDO, 0)
	require.Equal(t, "3\n", b.read("three"))
}

func TestASharedStoreGoesItsOwnWay(t *testing.T) {
	b := newBench(t)
	b.start(&eipv1.HistoryStartParams{})
	b.sh("echo 1 >file")
	b.step()
	original, twin := b.store, filepath.Join(t.TempDir(), "twin")
	require.NoError(t, historydir.Share(original, twin))
	b.sh("echo 2 >file")
	b.step()

	b.sh("echo earlier >file")
	b.store = twin
	b.restart()
	rolled, err := b.Record(t.Context(), &eipv1.HistoryRecordParams{Cause: eipv1.StepCause_ROLLBACK, Label: "tag"})
	require.NoError(t, err)
	require.EqualValues(t, 2, rolled.GetCurrent().GetNumber())
	require.Equal(t, eipv1.StepCause_ROLLBACK, rolled.GetCurrent().GetCause())
	b.undo()
	require.Equal(t, "1\n", b.read("file"))

	b.store = original
	b.restart()
	b.undo()
	require.Equal(t, "2\n", b.read("file"))
}

func TestAPauseEndsAStep(t *testing.T) {
	b := newBench(t)
	b.start(&eipv1.HistoryStartParams{OnPause: true})
	b.NoteHost("denied.test", false)
	b.sh("mkdir d; echo 1 >d/file")
	var steps []*eipv1.Step
	require.Eventually(t, func() bool {
		list, _ := b.List(t.Context(), &eipv1.HistoryListParams{From: 1})
		steps = list.GetSteps()
		return len(steps) > 0
	}, time.Minute, 20*time.Millisecond)
	require.Equal(t, eipv1.StepCause_PAUSE, steps[0].GetCause())
	require.Equal(t, "denied.test", steps[0].GetHosts()[0].GetHost())
	require.Len(t, steps[0].GetSample(), 1, "the directory stands for its file")
}
