package history

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A scribbler makes random changes among a few names, so that they meet. Most that it tries fail, which is as good.
type scribbler struct {
	*rand.Rand
	root string
}

// path goes through no link, and so stays in the root.
func (s scribbler) path() string {
	at := s.root
	for range 1 + s.IntN(3) {
		at = filepath.Join(at, []string{"a", "b", ".git", "\xff \n"}[s.IntN(4)])
		if info, err := os.Lstat(at); err != nil || !info.IsDir() {
			break
		}
	}
	return at
}

func (s scribbler) changes(count int) {
	for range count {
		s.change()
	}
}

func (s scribbler) change() {
	at := s.path()
	info, err := os.Lstat(at)
	isFile, isDirectory := err == nil && info.Mode().IsRegular(), err == nil && info.IsDir()
	content := bytes.Repeat([]byte{byte(s.IntN(8))}, []int{0, 1, 1, 5, 5000, 5000}[s.IntN(6)])
	if s.IntN(150) == 0 {
		content = append(content, make([]byte, 2*chunkBytes)...)
	}
	switch kind := s.IntN(16); {
	case kind < 4 && (err != nil || isFile):
		_ = os.WriteFile(at, content, 0o644)
	case kind < 7:
		_ = os.Mkdir(at, 0o755)
	case kind == 7:
		_ = os.RemoveAll(at)
	case kind == 8:
		_ = unix.Rename(at, s.path())
	case kind == 9:
		_ = unix.Renameat2(unix.AT_FDCWD, at, unix.AT_FDCWD, s.path(), unix.RENAME_EXCHANGE)
	case kind == 10:
		_ = os.Symlink([]string{"a", "..", "absent"}[s.IntN(3)], at)
	case kind == 11 && isFile:
		_ = os.Link(at, s.path())
	case kind == 12 && (isFile || isDirectory) && os.Geteuid() == 0:
		_ = os.Lchown(at, s.IntN(2), s.IntN(2))
		_ = unix.Chmod(at, []uint32{0, 0o555, 0o4755, 0o1777}[s.IntN(4)])
	case kind == 13:
		_ = unix.Lsetxattr(at, "user.note", []byte{byte(s.IntN(3))}, 0)
	case kind == 14 && isFile:
		// Neither its size nor its time tells.
		_ = os.WriteFile(at, bytes.Repeat([]byte{byte(s.IntN(8))}, int(info.Size())), 0)
		_ = os.Chtimes(at, time.Time{}, info.ModTime())
	case kind == 15 && isFile:
		_ = os.Chtimes(at, time.Time{}, time.Unix(s.Int64N(1<<31), 0))
	case kind == 15:
		_ = unix.Mkfifo(at, 0o600)
	}
}

// differing returns the paths at which two surveys differ in more than time.
func differing(a, b map[string]string) (paths []string) {
	all := maps.Clone(a)
	maps.Copy(all, b)
	withoutTime := func(description string) string { return description[:max(0, strings.LastIndex(description, "@"))] }
	for _, path := range slices.Sorted(maps.Keys(all)) {
		if withoutTime(a[path]) != withoutTime(b[path]) {
			paths = append(paths, path)
		}
	}
	return paths
}

// A model keeps a whole survey for each step.
type model struct {
	states  []map[string]string
	parents []uint64
	current uint64
	redo    []uint64
}

func (m *model) record(now map[string]string) {
	if len(differing(m.states[m.current], now)) > 0 {
		m.states, m.parents = append(m.states, now), append(m.parents, m.current)
		m.current = uint64(len(m.states) - 1)
	}
}

func (m *model) moveTo(target uint64) {
	if target != m.current {
		m.redo, m.current = append(m.redo, m.current), target
	}
}

func TestRandomChangesAndMovesAgreeWithAModel(t *testing.T) {
	seed, _ := strconv.ParseUint(os.Getenv("RAPID_SEED"), 10, 64) // as for rapid, none or 0 means a random one
	seed = cmp.Or(seed, rand.Uint64())
	for _, setting := range []string{"watched", "few watches", "small budget", "over an image"} {
		t.Run(setting, func(t *testing.T) {
			for range 3 {
				seed++
				t.Run(fmt.Sprint(seed), func(t *testing.T) { compareWithModel(t, setting, seed) })
			}
		})
	}
}

func compareWithModel(t *testing.T, setting string, seed uint64) {
	b := newBench(t)
	s := scribbler{rand.New(rand.NewPCG(seed, 0)), b.root}
	if setting == "over an image" {
		b.tree.Image, b.tree.Upper = t.TempDir(), t.TempDir()
		for range 300 {
			scribbler{s.Rand, b.tree.Image}.change()
		}
		b.mount("overlay", b.root, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,index=off,volatile", b.tree.Image, b.tree.Upper, t.TempDir()))
		b.restart()
	}
	for range 20 {
		s.change()
	}
	b.start(&eipv1.HistoryStartParams{})
	m := &model{states: []map[string]string{b.survey()}, parents: []uint64{0}}

	for range 120 {
		if setting == "few watches" {
			b.files.watcher.mu.Lock()
			b.files.watcher.room = s.IntN(4)
			b.files.watcher.mu.Unlock()
		}
		s.changes(s.IntN(3) * s.IntN(8))
		m.record(b.survey())
		if s.IntN(15) == 0 {
			b.restart()
		}
		require.Equal(t, m.current, b.step().GetCurrent().GetNumber())
		if setting == "small budget" && s.IntN(10) == 0 {
			b.budget = 40_000 // for the merging alone, so that every file is kept
			require.NoError(t, b.trim())
			require.NoError(t, b.commit(&settings{budget: defaultBudget}))
		}

		other := b.steps[s.IntN(len(b.steps))].number
		listed, err := b.Changes(t.Context(), &eipv1.HistoryChangesParams{From: other})
		require.NoError(t, err)
		var paths []string
		for _, c := range listed.GetChanges() {
			paths = append(paths, string(c.GetPath()))
		}
		require.Equal(t, differing(m.states[other], m.states[m.current]), paths)

		m.redo = slices.DeleteFunc(m.redo, func(n uint64) bool { return b.find(n) == nil })
		switch way := eipv1.HistoryWay_Enum(s.IntN(6)); {
		case way == eipv1.HistoryWay_UNDO && m.current != 0:
			parent := m.parents[m.current]
			for b.find(parent) == nil {
				parent = m.parents[parent]
			}
			m.moveTo(parent)
			b.move(way, 0)
		case way == eipv1.HistoryWay_REDO && len(m.redo) > 0 && m.redo[len(m.redo)-1] != m.current:
			m.current, m.redo = m.redo[len(m.redo)-1], m.redo[:len(m.redo)-1]
			b.move(way, 0)
		case way == eipv1.HistoryWay_TO:
			m.moveTo(other)
			b.move(way, other)
		default:
			continue
		}
		require.Equal(t, m.current, b.current.number)
		require.Equal(t, m.states[m.current], b.survey())
		require.Empty(t, b.files.pending)
	}
}
