package review

import (
	"context"
	"crypto/sha256"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

func TestAnEditFollowsTheOtherSidesRename(t *testing.T) {
	project, b := start(t, "seq 1 20 >mine; seq 101 120 >theirs; seq 201 220 >both; chmod 600 theirs")
	project.sh("mkdir new; sed s/^2$/user/ mine >new/mine; rm mine; sed -i s/^102$/user/ theirs; chmod +x both")
	b.sh("sed -i s/^19$/agent/ mine; sed s/^119$/agent/ theirs >renamed; rm theirs; echo agent >>both")
	b.apply()
	require.Equal(t, "both:agent\nnew/mine:user\nnew/mine:agent\nrenamed:user\nrenamed:agent\n", project.sh("grep -r '[a-z]' both new renamed; test -x both; test ! -e mine -a ! -e theirs"))
	require.Equal(t, os.FileMode(0o600), project.tree()["renamed"].mode)
}

func TestAConflictIsNamedAndChangesNothingButWithMarkers(t *testing.T) {
	project, b := start(t, `seq 3 >text; printf '\0' >binary; echo 1 >gone; echo 1 >clean; mkdir folder; echo 1 >folder/file`)
	project.sh(`sed -i s/2/user/ text; printf '\0u' >binary; echo user >gone; echo user >folder/more`)
	b.sh(`sed -i s/2/agent/ text; printf '\0a' >binary; rm -r gone folder; echo agent >folder; echo 2 >clean`)
	before := project.tree()
	_, err := b.Apply(t.Context(), ApplyOptions{})
	require.Equal(t, []Conflict{{"binary", BothChanged, false}, {"folder", InTheWay, false}, {"gone", ChangedAndDeleted, false}, {"text", BothChanged, false}}, conflictsOf(t, err))
	require.Equal(t, before, project.tree())

	_, err = b.Apply(t.Context(), ApplyOptions{Markers: true})
	require.NoError(t, err)
	require.Equal(t, "1\n<<<<<<< yours\nuser\n=======\nagent\n>>>>>>> sandbox\n3\n2\nuser\nuser\n", project.sh("cat text clean gone folder/more"))
	require.Equal(t, []string{"modified binary", "added folder", "deleted gone"}, b.changed())
}

func TestOnlyWhatWasReviewedIsApplied(t *testing.T) {
	project, b := start(t, "echo 1 >read; echo 1 >other")
	b.sh("echo 2 >read; echo 2 >other")
	seen, err := b.Stat(t.Context(), Selection{})
	require.NoError(t, err)
	b.sh("echo 3 >other")
	_, err = b.Apply(t.Context(), ApplyOptions{Selection: Selection{Reviewed: &seen.Step}})
	require.ErrorIs(t, err, ErrChangedSince)
	require.Equal(t, "1\n1\n", project.sh("cat read other"))

	_, err = b.Apply(t.Context(), ApplyOptions{Selection: Selection{Paths: []string{"read"}, Reviewed: &seen.Step}})
	require.NoError(t, err)
	require.Equal(t, "2\n1\n", project.sh("cat read other"))

	b.sh("echo 1 >other")
	_, err = b.Diff(t.Context(), Selection{Paths: []string{"other"}, Reviewed: &seen.Step})
	require.ErrorIs(t, err, ErrChangedSince, "it must not hide while it is read")
}

func TestOnlyTheAcceptedFilesAreLetThrough(t *testing.T) {
	_, b := start(t, "true")
	b.sh("echo 1 >.envrc; echo 1 >.mcp.json")
	applied, err := b.Apply(t.Context(), ApplyOptions{Selection: Selection{Paths: []string{".envrc", ".mcp.json"}, Accepted: []string{".envrc"}}})
	require.NoError(t, err)
	require.Equal(t, []File{{".envrc", "", Added}}, applied.Files)
	require.Equal(t, []Held{{".mcp.json", RunUnasked}}, applied.Held)
}

func TestWhatIsGuardedIsHeldBackUnlessTheUserNamesIt(t *testing.T) {
	outside := newPlace(t)
	project, b := start(t, `git init -q; printf 'out/\n' >.gitignore; echo KEY=mine >.env; mkdir scripts .vscode; echo 1 >scripts/check; echo 2 >.vscode/tasks.json
		ln -s ../../scripts/check .git/hooks/pre-commit; ln -s `+outside.path+` away`)
	b.sh(`printf 'plain\n' >.gitignore; mkdir -p out bare/objects bare/refs; echo 1 >out/built; echo 1 >plain; echo KEY=theirs >.env; echo x >.MCP.json
		echo evil >scripts/check; mv .vscode/tasks.json tasks; echo evil >.git/hooks/post-commit; touch bare/HEAD bare/objects/x bare/refs/x
		ln -s /etc/passwd absolute; ln -s ../x up; ln -s away/x through; ln -s . self; ln -s self/.. twice; ln -s .git/config config; ln -s .env key; ln -s ../plain scripts/fine`)
	agents, err := b.Apply(t.Context(), ApplyOptions{Selection: Selection{Paths: []string{".MCP.json", "up", "out/built"}}})
	require.NoError(t, err)
	require.Empty(t, agents.Files)

	applied := b.apply()
	require.Equal(t, []File{{"plain", "", Added}, {"scripts/fine", "", Added}, {"self", "", Added}}, applied.Files)
	require.Equal(t, 1, applied.Ignored)
	require.Equal(t, []Held{
		{".MCP.json", RunUnasked}, {".env", Credential}, {".gitignore", Unignores}, {"absolute", LinkOut}, {"bare/HEAD", InGitDirectory}, {"bare/objects/x", InGitDirectory},
		{"bare/refs/x", InGitDirectory}, {"config", LinkOut}, {"key", LinkOut}, {"scripts/check", RunUnasked}, {"tasks", RunUnasked},
		{".vscode/tasks.json", RunUnasked}, {"through", LinkOut}, {"twice", LinkOut}, {"up", LinkOut},
	}, applied.Held)
	require.Empty(t, b.apply("scripts", ".vscode", "bare", "bare/HEAD").Files)
	require.Len(t, b.apply("scripts/check", "up").Files, 2)
	_, err = b.Apply(t.Context(), ApplyOptions{Selection: Selection{Paths: []string{".env"}, ByUser: true}})
	require.Equal(t, []Conflict{{".env", BothAdded, false}}, conflictsOf(t, err))
	project.sh("test ! -e .git/hooks/post-commit")
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	outside := newPlace(t)
	project, b := start(t, "mkdir folder; echo 1 >folder/file")
	project.sh("mv folder/file " + outside.path + "; rmdir folder; ln -s " + outside.path + " folder")
	b.sh("echo 2 >folder/file; echo 3 >folder/new")
	applied, err := b.Apply(t.Context(), ApplyOptions{Markers: true})
	require.NoError(t, err)
	require.Equal(t, []Conflict{{"folder/file", ChangedAndDeleted, false}, {"folder/new", InTheWay, false}}, applied.Conflicts)
	require.Equal(t, "1\n", outside.sh("cat *"))
}

func TestWhatASandboxSaysOfItsFilesIsChecked(t *testing.T) {
	project, b := start(t, "echo 1 >file")
	before, sum := project.tree(), sha256.Sum256([]byte("true"))
	b.contents[sum] = "fake"
	link := &eipv1.Entry{Kind: eipv1.EntryKind_SYMLINK, Target: []byte("x")}
	for _, forged := range []struct {
		path, refusal string
		after         *eipv1.Entry
	}{
		{"/workspace/../x", "cannot be", link},
		{"/workspace//x", "cannot be", link},
		{"/etc/x", "cannot be", link},
		{"/workspace/x", "cannot be", &eipv1.Entry{Kind: eipv1.EntryKind_FILE, Size: 1 << 63, Sha256: sum[:]}},
		{"/workspace/x", "more than 16", &eipv1.Entry{Kind: eipv1.EntryKind_FILE, Size: 1 << 62, Sha256: sum[:]}},
		{"/workspace/x", "EOF", &eipv1.Entry{Kind: eipv1.EntryKind_FILE, Size: 5, Sha256: sum[:]}},
		{"/workspace/x", "not as it was noted", &eipv1.Entry{Kind: eipv1.EntryKind_FILE, Size: 4, Sha256: sum[:]}},
	} {
		b.forge = &eipv1.EntryChange{Path: []byte(forged.path), After: forged.after}
		_, err := b.Apply(t.Context(), ApplyOptions{})
		require.ErrorContains(t, err, forged.refusal)
	}
	b.forge = &eipv1.EntryChange{Path: []byte("/workspace/file"), After: &eipv1.Entry{Kind: eipv1.EntryKind_FILE, Size: 1 << 40}}
	require.Equal(t, []string{"file"}, b.apply().TooLarge)
	b.all[0].Base = "../x"
	_, err := b.Apply(t.Context(), ApplyOptions{})
	require.ErrorContains(t, err, "none of ours")
	require.Equal(t, before, project.tree())
}

func TestAnUndoAfterAnApplyTakesNothingFromTheProject(t *testing.T) {
	project, b := start(t, "echo 1 >file")
	b.sh("echo 2 >file")
	b.step("")
	b.sh("echo new >later")
	b.apply()
	b.undo()
	b.sh("echo 3 >file")
	require.True(t, b.apply().KeepsUndone)
	require.Equal(t, "3\nnew\n", project.sh("cat file later"))
}

func TestAHistoryThatBeganAtACheckpointShowsWhatCameBefore(t *testing.T) {
	project, b := start(t, "echo 1 >early; echo 1 >both; echo 1 >gone; echo 1 >same")
	b.sh("echo 2 >early; echo 2 >both; rm gone")
	b.step("")
	b.all, b.trees, b.current = b.all[:1], b.trees[1:], 0
	b.all[0].Base += sandbox.NotAtBase
	b.describe(b.trees[0], "early")
	b.sh("echo 3 >both")
	require.Equal(t, []string{"modified both", "modified early", "deleted gone"}, b.changed())
	b.undo()
	b.apply()
	require.Equal(t, "2\n2\n1\n", project.sh("cat *"))
}

func TestARevertKeepsLaterEditsAndGivesTheChangesBackToTheSandbox(t *testing.T) {
	project, b := start(t, "seq 9 >file; mkdir -m 700 private; echo secret >private/file; chmod 400 private/file")
	before := project.tree()
	b.sh("sed -i s/1/agent/ file; rm -rf private; mkdir -p new/deep; echo 1 >new/deep/file")
	b.apply()
	project.sh("test ! -e private; echo user >other")
	b.mergeIn()
	project.sh("rm other; sed -i s/agent/both/ file")
	_, err := RevertLast(t.Context(), project.path+"/new")
	require.Equal(t, []Conflict{{"file", BothChanged, false}}, conflictsOf(t, err))

	project.sh("sed -i s/both/agent/ file; echo user >>file")
	_, err = RevertLast(t.Context(), project.path+"/new")
	require.NoError(t, err)
	before["file"] = node{before["file"].mode, before["file"].content + "user\n"}
	require.Equal(t, before, project.tree())
	require.Equal(t, []string{"modified file", "added new/deep/file", "deleted private/file"}, b.changed())
	_, err = b.Revert(t.Context())
	require.ErrorIs(t, err, ErrNothingToRevert)
}

func TestARevertAfterAnEditAndAMergeOffersTheChangeAgain(t *testing.T) {
	project, b := start(t, "seq 9 >file")
	b.sh("sed -i s/1/agent/ file")
	b.apply()
	project.sh("echo user >>file")
	b.mergeIn()
	_, err := RevertLast(t.Context(), project.path)
	require.NoError(t, err)
	b.mergeIn()
	require.Equal(t, []string{"modified file"}, b.changed())
	require.Equal(t, "agent\nuser\n", b.sh("grep '[a-z]' file"))
}

func TestALinkDoesNotFollowTheUsersRename(t *testing.T) {
	project, b := start(t, "mkdir -p a/b; seq 20 >a/b/f")
	project.sh("mv a/b/f f")
	b.sh("ln -sf ../../x a/b/f")
	_, err := b.Apply(t.Context(), ApplyOptions{})
	require.Len(t, conflictsOf(t, err), 1)
	project.sh("test ! -L f")
}

func TestAnIgnoreFileMayOnlyGainRules(t *testing.T) {
	_, b := start(t, "mkdir more less but; for d in *; do echo out >$d/.gitignore; done")
	b.sh("echo new >>more/.gitignore; rm less/.gitignore; echo '!out' >>but/.gitignore")
	applied := b.apply()
	require.Equal(t, []File{{"more/.gitignore", "", Modified}}, applied.Files)
	require.Equal(t, []Held{{"but/.gitignore", Unignores}, {"less/.gitignore", Unignores}}, applied.Held)
}

var errKilled = errors.New("killed")

// killAt stops work at its nth step, and reports whether it got that far. Nothing in an apply is undone by a deferred call.
func killAt(t *testing.T, n int, work func(context.Context) error) (killed bool) {
	defer func() {
		if cause := recover(); cause != nil {
			require.Equal(t, errKilled, cause)
			killed = true
		}
	}()
	require.NoError(t, work(sandbox.Observe(t.Context(), sandbox.Observer{Step: func(string) {
		if n--; n < 0 {
			panic(errKilled)
		}
	}})))
	return false
}

func TestAKilledApplyIsFinishedOrReversed(t *testing.T) {
	t.Parallel()
	prepare := func() (place, *box, func(context.Context) error) {
		project := newPlace(t)
		project.sh("seq 9 >a; echo b >b; echo c >c; mkdir d; echo d >d/file; seq 20 29 >z")
		b := copyOf(project)
		project.sh("echo user >>a")
		b.sh("sed -i s/1/agent/ a z; rm -r b c d; mkdir c; echo new >c/file; ln -s a d")
		return project, b, func(ctx context.Context) error {
			_, err := b.Apply(ctx, ApplyOptions{})
			return err
		}
	}
	project, b, _ := prepare()
	before := project.tree()
	b.apply()
	after, finished, reversed := project.tree(), 0, 0

	for n, killed := 0, true; killed; n++ {
		project, b, apply := prepare()
		killed = killAt(t, n, apply)
		if len(b.changed()) == 0 {
			require.Equal(t, after, project.tree())
			finished++
		} else {
			require.Equal(t, before, project.tree())
			b.apply()
		}
		killAt(t, n, func(ctx context.Context) error {
			_, err := b.Revert(ctx)
			return err
		})
		if len(b.changed()) == 0 {
			require.Equal(t, after, project.tree())
		} else {
			require.Equal(t, before, project.tree())
		}

		// The user changes a file before the next command.
		project, b, apply = prepare()
		killAt(t, n, apply)
		project.sh("echo meanwhile >>z")
		edited, warning := project.tree()["z"], ""
		_, err := b.Stat(sandbox.Observe(t.Context(), sandbox.Observer{Warn: func(text string) { warning = text }}), Selection{})
		require.NoError(t, err)
		now, expected := project.tree(), before
		require.Equal(t, edited, now["z"])
		if len(b.changed()) == 0 {
			expected = after
		} else if strings.Contains(warning, "as you left it: z") {
			reversed++
		}
		now["z"] = expected["z"]
		require.Equal(t, expected, now)
	}
	require.Greater(t, finished, 8)
	require.Greater(t, reversed, 8)
}
