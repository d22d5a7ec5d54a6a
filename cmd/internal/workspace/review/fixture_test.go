package review

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/timestamppb"

	"a13n-sandbox/cmd/internal/copying"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/archive"
	"a13n-sandbox/proto/archive/tartree"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// scratch is in memory where that can be had, since every apply waits for the disk.
var scratch string

func TestMain(m *testing.M) {
	var err error
	if scratch, err = os.MkdirTemp("/dev/shm", "review-"); err != nil {
		scratch, err = os.MkdirTemp("", "review-")
	}
	if err == nil {
		scratch, err = filepath.EvalSymlinks(scratch)
	}
	for name, value := range map[string]string{"HOME": scratch, "XDG_STATE_HOME": "", "XDG_CONFIG_HOME": "", "GIT_CONFIG_NOSYSTEM": "1"} {
		err = cmp.Or(err, os.Setenv(name, value))
	}
	if err = cmp.Or(err, os.WriteFile(scratch+"/.gitconfig", []byte("[user]\nname = A User\nemail = user@example.test\n[init]\ndefaultBranch = main\n"), 0o600)); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// A tester is a *testing.T or a *rapid.T.
type tester interface {
	require.TestingT
	Helper()
	Cleanup(func())
	Context() context.Context
}

// A place is a directory of a test's.
type place struct {
	t    tester
	path string
}

func newPlace(t tester) place {
	path, err := os.MkdirTemp(scratch, "")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(path) })
	return place{t, path}
}

func (p place) sh(script string) string {
	p.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = p.path
	output, err := cmd.CombinedOutput()
	require.NoError(p.t, err, "%s", output)
	return string(output)
}

// A node is a file, a link or a directory, with its content or target.
type node struct {
	mode    fs.FileMode
	content string
}

func (p place) tree() map[string]node {
	tree := map[string]node{}
	require.NoError(p.t, filepath.Walk(p.path, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == p.path {
			return err
		}
		n := node{mode: info.Mode()}
		if info.Mode().IsRegular() {
			var content []byte
			content, err = os.ReadFile(path)
			n.content = string(content)
		} else if !info.IsDir() {
			n.content, err = os.Readlink(path)
		}
		tree[path[len(p.path)+1:]] = n
		return err
	}))
	return tree
}

// files is tree without directories and Git's files.
func (p place) files() map[string]node {
	tree := p.tree()
	maps.DeleteFunc(tree, func(path string, n node) bool { return n.mode.IsDir() || isInDotGit(path) })
	return tree
}

// put replaces whatever is at name, or in the way of it.
func (p place) put(name string, n node) {
	for _, parent := range parentsOf(name) {
		if info, err := os.Lstat(p.path + "/" + parent); err == nil && !info.IsDir() {
			p.remove(parent)
		}
	}
	p.remove(name)
	path := p.path + "/" + name
	require.NoError(p.t, os.MkdirAll(filepath.Dir(path), 0o755))
	switch {
	case n.mode.IsDir():
		require.NoError(p.t, os.Mkdir(path, n.mode.Perm()))
	case n.mode.IsRegular():
		require.NoError(p.t, os.WriteFile(path, []byte(n.content), n.mode))
	default:
		require.NoError(p.t, os.Symlink(n.content, path))
	}
}

func (p place) remove(name string) { require.NoError(p.t, os.RemoveAll(p.path+"/"+name)) }

func (p place) restore(tree map[string]node) {
	for name := range p.tree() {
		if !strings.Contains(name, "/") {
			p.remove(name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(tree)) {
		p.put(name, tree[name])
	}
}

// A box is a workspace with a history that keeps each step whole. The suites under test/ use the daemon's.
type box struct {
	place
	*Review
	all      []*eipv1.Step
	trees    []map[string]node
	current  uint64
	contents map[digest]string
	// forge, unless it is nil, is listed beside the true changes.
	forge *eipv1.EntryChange
	// failUnpack makes an unpacking fail once it is done.
	failUnpack error
}

// copyOf returns a sandbox with the project, as run makes it.
func copyOf(project place) *box {
	b := &box{place: newPlace(project.t), contents: map[digest]string{}}
	b.Review = &Review{name: "box", folder: sandbox.Folder(newPlace(b.t).path), remote: b}
	ctx := b.t.Context()
	word, _, err := Copy{Project: project.path, Options: asRun}.keep(ctx, b.folder, func(tree copying.Tree) (report copying.Report, err error) {
		var stream bytes.Buffer
		if report.LeftOut, err = workspace.Pack(ctx, &stream, tree.Root, tree.Name, tree.Options, nil); err != nil {
			return report, err
		}
		return report, cmp.Or(archive.Unpack(ctx, bytes.NewReader(stream.Bytes()), b.path), tartree.Read(ctx, &stream, func(header *tar.Header, content io.Reader) (err error) {
			if tree.Keeper.Wants(header.Name) {
				_, err = tree.Keeper.Keep(header, content)
			}
			return err
		}))
	})
	require.NoError(b.t, err)
	b.all, b.trees = []*eipv1.Step{{Base: word, Time: timestamppb.Now()}}, []map[string]node{b.tree()}
	return b
}

var asRun = workspace.Options{LeaveIgnored: true}

// start returns a project that script has made, and a sandbox with it.
func start(t *testing.T, script string) (place, *box) {
	t.Parallel()
	project := newPlace(t)
	project.sh(script)
	return project, copyOf(project)
}

func (b *box) step(word string) *eipv1.Step {
	word = cmp.Or(word, b.all[b.current].GetBase())
	if now := b.tree(); word != b.all[b.current].GetBase() || !maps.Equal(now, b.trees[b.current]) {
		number := uint64(len(b.all))
		b.all = append(b.all, &eipv1.Step{Number: number, FirstNumber: number, Parent: new(b.current), Base: word, Time: timestamppb.New(time.Now())})
		b.trees, b.current = append(b.trees, now), number
	}
	return b.all[b.current]
}

func (b *box) undo() { require.NoError(b.t, b.moveTo(b.t.Context(), b.step("").GetParent())) }

func (b *box) describe(tree map[string]node, path string) *eipv1.Entry {
	n, has := tree[path]
	switch {
	case !has:
		return nil
	case n.mode.IsDir():
		return &eipv1.Entry{Kind: eipv1.EntryKind_DIRECTORY, Mode: uint32(n.mode.Perm())}
	case !n.mode.IsRegular():
		return &eipv1.Entry{Kind: eipv1.EntryKind_SYMLINK, Target: []byte(n.content)}
	}
	sum := sha256.Sum256([]byte(n.content))
	b.contents[sum] = n.content
	return &eipv1.Entry{Kind: eipv1.EntryKind_FILE, Mode: uint32(n.mode), Size: uint64(len(n.content)), Sha256: sum[:]}
}

func (b *box) changes(_ context.Context, from uint64, to *uint64, visit func(*eipv1.EntryChange) error) (_ *eipv1.Step, err error) {
	if to == nil {
		to = new(b.step("").GetNumber())
	}
	paths := maps.Clone(b.trees[from])
	maps.Copy(paths, b.trees[*to])
	for path := range paths {
		if b.trees[from][path] != b.trees[*to][path] {
			err = cmp.Or(err, visit(&eipv1.EntryChange{Path: []byte("/workspace/" + path), Before: b.describe(b.trees[from], path), After: b.describe(b.trees[*to], path)}))
		}
	}
	if b.forge != nil {
		err = cmp.Or(err, visit(b.forge))
	}
	return b.all[*to], err
}

func (b *box) steps(context.Context) ([]*eipv1.Step, error) {
	for _, s := range b.all {
		s.Undone = s.GetNumber() != 0
	}
	for at := b.current; at != 0; at = b.all[at].GetParent() {
		b.all[at].Undone = false
	}
	return b.all, nil
}

func (b *box) read(_ context.Context, sums [][]byte) (io.ReadCloser, error) {
	var stream strings.Builder
	for _, sum := range sums {
		stream.WriteString(b.contents[digest(sum)])
	}
	return io.NopCloser(strings.NewReader(stream.String())), nil
}

func (b *box) record(_ context.Context, word, _ string) (*eipv1.Step, error) {
	return b.step(word), nil
}

func (b *box) moveTo(_ context.Context, step uint64) error {
	b.step("")
	b.current = step
	b.restore(b.trees[step])
	return nil
}

func (b *box) pack(ctx context.Context, visit func(*tar.Header, io.Reader) error) error {
	var stream bytes.Buffer
	return cmp.Or(archive.Pack(ctx, &stream, b.path), tartree.Read(ctx, &stream, visit))
}

func (b *box) unpack(ctx context.Context, pack func(io.Writer) error) error {
	var stream bytes.Buffer
	return cmp.Or(pack(&stream), archive.Unpack(ctx, &stream, b.path), b.failUnpack)
}

func (b *box) remove(_ context.Context, path string, _ kind) error {
	return os.Remove(b.path + "/" + path)
}

func (b *box) run(_ context.Context, script string, stdin io.Reader, stdout io.Writer, arguments ...string) error {
	cmd, complaint := exec.Command("sh", append([]string{"-ec", script, "sh"}, arguments...)...), new(excerpt)
	cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = b.path, stdin, stdout, complaint
	if failure, failed := errors.AsType[*exec.ExitError](cmd.Run()); failed {
		return &scriptError{failure.ExitCode(), complaint.String()}
	}
	return nil
}

func (b *box) apply(paths ...string) Applied {
	b.t.Helper()
	applied, err := b.Apply(b.t.Context(), ApplyOptions{Selection: Selection{Paths: paths, ByUser: true}})
	require.NoError(b.t, err)
	return applied
}

func (b *box) mergeIn() Merged {
	b.t.Helper()
	merged, err := b.MergeIn(b.t.Context(), asRun)
	require.NoError(b.t, cmp.Or(err, merged.GitErr))
	return merged
}

// changed lists what a diff has, as "status path".
func (b *box) changed() (lines []string) {
	b.t.Helper()
	stat, err := b.Stat(b.t.Context(), Selection{})
	require.NoError(b.t, err)
	for _, f := range stat.Files {
		lines = append(lines, fmt.Sprint(f.Status, " ", f.Path))
	}
	return lines
}

func (b *box) patch() string {
	b.t.Helper()
	var patch strings.Builder
	_, err := b.Patch(b.t.Context(), Selection{}, PatchOptions{Binary: true, Line: func(_ Role, line string) error {
		patch.WriteString(line + "\n")
		return nil
	}})
	require.NoError(b.t, err)
	return patch.String()
}

func conflictsOf(t tester, err error) []Conflict {
	t.Helper()
	conflict, is := errors.AsType[*ConflictError](err)
	require.True(t, is, "%v", err)
	return conflict.Conflicts
}

func isConflict(err error) bool {
	_, is := errors.AsType[*ConflictError](err)
	return is
}
