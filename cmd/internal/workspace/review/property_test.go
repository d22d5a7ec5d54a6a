package review

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// An author changes a tree at random. Each thing that it writes has a mark of its own, such as <u12>, by which a test finds it again.
type author struct {
	place
	draw   *rapid.T
	letter string
	count  int
}

var marks = regexp.MustCompile(`<[a-z]\d+>`)

// marksIn has the path of each.
func marksIn(files map[string]node) map[string]string {
	found := map[string]string{}
	for path, n := range files {
		for _, mark := range marks.FindAllString(n.content, -1) {
			found[mark] = path
		}
	}
	return found
}

func (a *author) mark() string {
	a.count++
	return fmt.Sprintf("<%s%d>", a.letter, a.count)
}

func pick[T comparable](t *rapid.T, from ...T) T { return rapid.SampledFrom(from).Draw(t, "choice") }

// newPath draws from few names, so that two authors meet, and a file takes a directory's place.
func (a *author) newPath() string {
	name := rapid.SampledFrom([]string{"a", "b", "c", "d", "with space ", "-é\"\\", "new\nline\t\xff", "a b/c"})
	return strings.Join(rapid.SliceOfN(name, 1, 3).Draw(a.draw, "path"), "/")
}

func (a *author) newLines(least, most int) (lines []string) {
	for range rapid.IntRange(least, most).Draw(a.draw, "lines") {
		lines = append(lines, pick(a.draw, a.mark()+"\n", a.mark()+"\n", "-- "+a.mark()+"\r\n", "}\n", "\n"))
	}
	return lines
}

func (a *author) newNode() node {
	switch pick(a.draw, "text", "text", "text", "unended", "binary", "link", "empty") {
	case "text":
		return node{0o644, strings.Join(a.newLines(6, 20), "") + a.mark() + "\n"}
	case "unended":
		return node{0o755, strings.Join(a.newLines(0, 8), "") + a.mark()}
	case "binary":
		return node{0o644, "\x00" + a.mark() + string(rapid.SliceOfN(rapid.ByteRange(0x80, 0xff), 0, 120).Draw(a.draw, "bytes"))}
	case "link":
		return node{fs.ModeSymlink | 0o777, a.mark()}
	default:
		return node{0o644, ""}
	}
}

func (a *author) change() {
	files := a.files()
	action := pick(a.draw, "add", "edit", "edit", "edit", "remove", "rename", "mode", "replace")
	if len(files) == 0 || action == "add" {
		a.put(a.newPath(), a.newNode())
		return
	}
	path := pick(a.draw, slices.Sorted(maps.Keys(files))...)
	switch n := files[path]; {
	case action == "remove":
		a.remove(path)
	case action == "rename":
		a.remove(path)
		a.put(a.newPath(), n)
	case action == "replace" || !n.mode.IsRegular():
		a.put(path, a.newNode())
	case action == "mode":
		a.put(path, node{n.mode ^ 0o111, n.content})
	default:
		lines := slices.Collect(strings.Lines(n.content))
		from := rapid.IntRange(0, len(lines)).Draw(a.draw, "from")
		to := rapid.IntRange(from, min(from+2, len(lines))).Draw(a.draw, "to")
		a.put(path, node{n.mode, strings.Join(slices.Replace(lines, from, to, a.newLines(0, 3)...), "")})
	}
}

func (a *author) changes(least, most int) {
	for range rapid.IntRange(least, most).Draw(a.draw, "changes") {
		a.change()
	}
}

func randomProject(t *rapid.T) (user, agent *author, b *box) {
	original := &author{place: newPlace(t), draw: t, letter: "o"}
	for range rapid.IntRange(1, 8).Draw(t, "files") {
		original.put(original.newPath(), original.newNode())
	}
	b = copyOf(original.place)
	return &author{place: original.place, draw: t, letter: "u"}, &author{place: b.place, draw: t, letter: "s"}, b
}

func TestGitApplyOfTheDiffGivesTheWorkspace(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		user, agent, b := randomProject(t)
		agent.changes(1, 8)
		if patch := b.patch(); patch != "" {
			apply := exec.Command("git", "apply", "--whitespace=nowarn")
			apply.Dir, apply.Stdin = user.path, strings.NewReader(patch)
			output, err := apply.CombinedOutput()
			require.NoError(t, err, "%s\n%s", output, patch)
		}
		require.Equal(t, agent.files(), user.files())
	})
}

// requireMerged checks that each side's new marks are in merged, and that those which it removed are not.
func requireMerged(t *rapid.T, original, merged, ours, theirs map[string]node) {
	was, is := marksIn(original), marksIn(merged)
	for _, sides := range [][2]map[string]string{{marksIn(ours), marksIn(theirs)}, {marksIn(theirs), marksIn(ours)}} {
		has, other := sides[0], sides[1]
		for mark := range has {
			require.True(t, is[mark] != "" || was[mark] != "" && other[mark] == "", "%s was lost", mark)
		}
		for mark, path := range was {
			// A file that the other side has moved and much changed is a new one.
			require.True(t, has[mark] != "" || is[mark] == "" || other[mark] != "" && other[mark] != path, "%s is back", mark)
		}
	}
}

func TestAnApplyLosesNoChangeOfEitherSide(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		user, agent, b := randomProject(t)
		original := user.files()
		user.changes(0, 4)
		agent.changes(1, 4)
		whole, users := user.tree(), user.files()

		applied, err := b.Apply(t.Context(), ApplyOptions{})
		if isConflict(err) {
			require.Equal(t, whole, user.tree())
			applied, err = b.Apply(t.Context(), ApplyOptions{Markers: true})
			require.NoError(t, err)
			require.NotEmpty(t, applied.Conflicts)
			for mark := range marksIn(users) {
				require.True(t, mark[1] != 'u' || marksIn(user.files())[mark] != "", "%s was lost", mark)
			}
		} else {
			require.NoError(t, err)
			requireMerged(t, original, user.files(), users, agent.files())
			require.Empty(t, b.changed())
			require.Empty(t, b.apply().Files)
		}
		for path, n := range user.files() {
			if was, is := original[path], users[path]; n.mode.IsRegular() && was.content == is.content && was.mode != is.mode && was.content != "" && agent.files()[path].mode == was.mode {
				require.Equal(t, is.mode, n.mode, path)
			}
		}
		if len(applied.Files) > 0 {
			_, err := b.Revert(t.Context())
			require.NoError(t, err)
			require.Equal(t, users, user.files())
		}
	})
}

func TestAMergeInLosesNoChangeOfEitherSide(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		user, agent, b := randomProject(t)
		original := user.files()
		user.changes(1, 4)
		agent.changes(0, 4)
		whole, agents := agent.tree(), agent.files()
		_, err := b.MergeIn(t.Context(), asRun)
		if isConflict(err) {
			require.Equal(t, whole, agent.tree())
			return
		}
		require.NoError(t, err)
		requireMerged(t, original, agent.files(), user.files(), agents)
		require.True(t, b.mergeIn().IsZero())
		b.apply()
		require.Equal(t, agent.files(), user.files())
	})
}

// Here both only add, so whatever of the user's goes missing has been lost by a wrong base.
func TestNoOrderOfAppliesMergesAndUndosLosesTheUsersWork(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		project := newPlace(t)
		project.put("a", node{0o644, "<u0>\n1\n2\n3\n4\n5\n6\n"})
		b, written := copyOf(project), []string{"<u0>"}
		user, agent := &author{place: project, draw: t, letter: "u"}, &author{place: b.place, draw: t, letter: "s"}
		insert := func(a *author) string {
			path, mark := pick(t, "a", "b", "c"), a.mark()
			lines := slices.Collect(strings.Lines(a.files()[path].content))
			a.put(path, node{0o644, strings.Join(slices.Insert(lines, rapid.IntRange(0, len(lines)).Draw(t, "line"), mark+"\n"), "")})
			return mark
		}
		tolerate := func(err error) {
			if !isConflict(err) && !errors.Is(err, ErrNothingToRevert) {
				require.NoError(t, err)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"the user writes":  func(*rapid.T) { written = append(written, insert(user)) },
			"the agent writes": func(*rapid.T) { insert(agent); b.step("") },
			"the user copies a file in": func(t *rapid.T) {
				path := pick(t, slices.Sorted(maps.Keys(user.files()))...)
				agent.put(path, user.files()[path])
			},
			"apply": func(t *rapid.T) {
				_, err := b.Apply(t.Context(), ApplyOptions{Selection: Selection{Paths: []string{pick(t, ".", "a")}}})
				tolerate(err)
			},
			"revert": func(t *rapid.T) { _, err := b.Revert(t.Context()); tolerate(err) },
			"merge":  func(t *rapid.T) { _, err := b.MergeIn(t.Context(), asRun); tolerate(err) },
			"move": func(t *rapid.T) {
				tolerate(b.moveTo(t.Context(), rapid.Uint64Range(0, uint64(len(b.all)-1)).Draw(t, "step")))
			},
			"": func(t *rapid.T) { require.Subset(t, slices.Collect(maps.Keys(marksIn(user.files()))), written) },
		})
	})
}

func TestEditsTurnOneTextIntoTheOther(t *testing.T) {
	t.Parallel()
	text := rapid.SliceOfN(rapid.SampledFrom(strings.Fields("a a a b b c d e f g")), 0, 300)
	rapid.Check(t, func(t *rapid.T) {
		a, b := text.Draw(t, "a"), text.Draw(t, "b")
		made, done := []string{}, 0
		for i, e := range diffLines(a, b) {
			require.True(t, i == 0 || e.Start > done, "edits touch")
			made, done = slices.Concat(made, a[done:e.Start], b[e.ReplStart:e.ReplEnd]), e.End
		}
		require.Equal(t, strings.Join(b, ""), strings.Join(append(made, a[done:]...), ""))
	})
}
