package review

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

const repository = "git init -q; seq 9 >file; echo out/ >.gitignore; git add .; git commit -qm first\n"

func TestABranchHasTheCommitsAndTheRestUnderTheGuard(t *testing.T) {
	project, b := start(t, repository+"echo mine >untracked")
	ran := newPlace(t)
	b.sh(`echo 10 >>file; git commit -qam clean
		mkdir .vscode out; echo x >.vscode/tasks.json; echo x >out/built; ln -s /etc/passwd link; echo x >two; git add -f .vscode out link two; git commit -qm mixed
		echo x >three; git add three; git commit -qm later; rm three; echo x >loose; echo x >.envrc
		for key in core.fsmonitor filter.all.clean core.pager; do git config $key 'touch ` + ran.path + `/ran'; done; echo '* filter=all' >.git/info/attributes`)
	files, status := project.files(), project.sh("git status --short --branch")

	made, err := b.Branch(t.Context(), "fix", Selection{})
	require.NoError(t, err)
	require.Equal(t, []Held{{".envrc", RunUnasked}, {".vscode/tasks.json", RunUnasked}, {"link", LinkOut}}, made.Held)
	require.Equal(t, 1, made.Ignored)
	require.Equal(t, "Uncommitted work of the sandbox box\n\nA\tloose\nD\tthree\nlater\n\nA\tthree\nmixed\n\nA\ttwo\nclean\n\nM\tfile\n",
		project.sh("git fsck --strict; git log --format=%s --name-status --no-renames main..fix"))
	require.Equal(t, b.sh("git rev-parse HEAD~2"), project.sh("git rev-parse fix~3"))
	require.Equal(t, files, project.files())
	require.Equal(t, status, project.sh("git status --short --branch"))
	require.Empty(t, ran.tree())

	_, err = b.Branch(t.Context(), "fix", Selection{})
	require.ErrorContains(t, err, "already")
	_, err = b.Branch(t.Context(), "named", Selection{Paths: []string{"file", "link"}, ByUser: true})
	require.NoError(t, err)
	require.Equal(t, "file\nlink\n", project.sh("git diff --name-only main named"))
}

func TestABranchNeedsNothingOfTheSandboxsGit(t *testing.T) {
	project, b := start(t, repository+"mkdir part; echo 1 >part/file; git add .; git commit -qm part")
	part := copyOf(place{t, project.path + "/part"})
	part.sh("echo 2 >file")
	b.sh("rm -rf .git; echo 3 >part/file")
	_, err := part.Branch(t.Context(), "part", Selection{})
	require.NoError(t, err)
	_, err = b.Branch(t.Context(), "without", Selection{})
	require.NoError(t, err)
	b.sh("git init -q; git add .; git commit -qm anew")
	_, err = b.Branch(t.Context(), "anew", Selection{})
	require.NoError(t, err)
	require.Equal(t, "2\n3\n3\nanew\npart\nfirst\n", project.sh("git show part:part/file without:part/file anew:part/file; git log --format=%s anew"))
}

func TestTheUsersCommitsReachTheSandboxsGit(t *testing.T) {
	project, b := start(t, repository)
	b.sh("echo x >loose")
	project.sh("git checkout -qb feature; sed -i s/1/user/ file; git commit -qam second; echo x >uncommitted")
	require.True(t, b.mergeIn().Commits)
	require.Equal(t, "## feature\n?? loose\n?? uncommitted\nsecond\nfirst\n", b.sh("git status --short --branch; git log --format=%s"))

	b.sh("sed -i s/9/agent/ file; git commit -qam agents")
	project.sh("sed -i s/5/again/ file; git add .; git commit -qm third")
	b.mergeIn()
	require.Equal(t, "## feature\n?? loose\nagents\nthird\n", b.sh("git status --short --branch; git log --no-walk=unsorted --format=%s HEAD^1 HEAD^2"))
	require.Equal(t, []string{"modified file", "added loose"}, b.changed())
	require.True(t, b.mergeIn().IsZero())
}

func TestAMergeInIsOneStepOrNone(t *testing.T) {
	project, b := start(t, "echo 1 >file; echo 1 >gone; echo registry=here >.npmrc; echo out >.gitignore")
	project.sh("cp -p file was; echo 2 >file; touch -r was file; rm was gone; echo KEY=x >.env; echo _authToken=secret >>.npmrc; touch out")
	before := b.tree()
	b.failUnpack = errors.New("the disk is full")
	_, err := b.MergeIn(t.Context(), asRun)
	require.ErrorIs(t, err, b.failUnpack)
	require.Equal(t, before, b.tree())

	b.failUnpack = nil
	require.Equal(t, []string{"file", "gone"}, b.mergeIn().Paths)
	require.Empty(t, b.changed())
	b.undo()
	require.Equal(t, before, b.tree())
	require.Empty(t, b.apply().Files)
}
