package workspace

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/archive"
)

func (d tree) root() *os.Root {
	root, err := os.OpenRoot(d.path)
	require.NoError(d, err)
	d.Cleanup(func() { _ = root.Close() })
	return root
}

// copyOf packs name and unpacks it elsewhere. The stream must not hold token.
func (d tree) copyOf(name string) (tree, Report) {
	d.Helper()
	var stream bytes.Buffer
	report, err := Pack(d.Context(), &stream, d.root(), name, Options{}, nil)
	require.NoError(d, err)
	require.False(d, bytes.Contains(stream.Bytes(), []byte(token)), "the token is in the stream")
	copied := tree{d.T, d.TempDir()}
	require.NoError(d, archive.Unpack(d.Context(), &stream, copied.path))
	return copied, report
}

func TestACopyHasNoCredentialUnderAnyName(t *testing.T) {
	project := newHome(t).repository("project")
	project.sh(`mkdir -p conf .aws; echo ` + token + ` | tee .env conf/production .aws/credentials; ln .env conf/notes; ln -s .env alias; ln -s conf/production .envrc
		ln -s .git other; git remote add origin https://me:` + token + `@git.test/a.git; ln .git/config settings`)
	copied, report := project.copyOf(".")
	require.Equal(t, Report{Credentials: []string{".aws/credentials", ".env", ".envrc", "conf/notes", "conf/production", "settings"}, Rewritten: []string{".git/config"}}, report)
	require.Equal(t, "https://git.test/a.git\n.env\n", copied.sh("git remote get-url origin; readlink alias"))

	for _, name := range []string{"conf", ".aws", ".git", "other"} {
		_, report := project.copyOf(name)
		require.NotEmpty(t, report.Lines(""), name)
	}
	for name, want := range map[string]bool{
		".env": true, "alias": true, "conf/notes": true, "conf/production": true, "other/config": true, "conf/../.env": true, "file": false, "conf": false, ".git/HEAD": false,
	} {
		got, err := IsCredential(t.Context(), project.root(), name, Options{})
		require.NoError(t, err)
		require.Equal(t, want, got, name)
	}
	_, err := IsCredential(t.Context(), project.root(), "../.gitconfig", Options{})
	require.ErrorContains(t, err, "escapes")
}

func TestACredentialMadeAfterTheSearchStaysOut(t *testing.T) {
	project := newHome(t).at("project")
	project.write("file", "")
	source, err := Open(t.Context(), project.root(), Options{})
	require.NoError(t, err)
	defer source.Close()
	project.write("new/.env", token)
	var names []string
	require.NoError(t, source.Walk(t.Context(), ".", ".", func(e Entry) error { names = append(names, e.Name); return nil }))
	require.Equal(t, []string{".", "file", "new"}, names)
}

func TestACopyIsARepositoryOfItsOwn(t *testing.T) {
	home := newHome(t)
	home.repository("library")
	home.repository("main").sh(`git submodule -q add ../library; git commit -qm second; git remote add origin https://` + token + `@git.test
		git worktree add -q ../side; git worktree add -q inner; git commit -q --allow-empty -m 'only in main'; git update-ref refs/bisect/bad HEAD
		cd ../side; git submodule -q update --init; git commit -q --allow-empty -m 'in side'; echo 2 >staged; git add staged
		git clone -q --bare ../library ../bare.git; cd ../bare.git; git worktree add -q tree; git worktree add -q sibling; echo ` + token + ` >sibling/file
		cd ..; git clone -q library own; cd own; git config user.email own@example.test; git init -q --bare fixture.git`)
	side, _ := home.at("side").copyOf(".")
	main, _ := home.at("main").copyOf(".")
	inner, _ := home.at("main").copyOf("inner")
	submodule, _ := home.at("main/library").copyOf(".")
	ofBare, _ := home.at("bare.git/tree").copyOf(".")
	own, _ := home.at("own").copyOf(".")
	require.Equal(t, home.read("own/fixture.git/config"), own.read("fixture.git/config"))
	require.NoError(t, os.RemoveAll(home.path))

	const commit = "git fsck --no-dangling; git log -1 --format=%s; git commit -q --allow-empty -m new; git log -1 --format='%an %ae'"
	for copied, subject := range map[tree]string{
		side: "in side", side.at("library"): "first", main: "only in main", main.at("library"): "first", main.at("inner"): "second",
		inner: "second", submodule: "first", ofBare: "first",
	} {
		if copied == side {
			require.Equal(t, "side\nA  staged\n", side.sh("git branch --show-current; git status -s --ignore-submodules; git for-each-ref refs/bisect"))
		}
		require.Equal(t, subject+"\nAda \"L\" King ada@example.test\n", copied.sh(commit))
	}
	require.Equal(t, "first\nAda \"L\" King own@example.test\n", own.sh(commit))
	require.Equal(t, 1, strings.Count(side.sh("git worktree list; git checkout -q main"), "\n"))
}

func TestACopyGetsNoRepositoryThatAFileOnlyClaims(t *testing.T) {
	home := newHome(t)
	home.repository("private").write(".git/description", token)
	home.write("project/.git", "gitdir: ../private/.git\n")
	_, report := home.at("project").copyOf(".")
	require.Equal(t, []string{".git"}, report.Unconfirmed)
	_, report = home.copyOf("project")
	require.Equal(t, []string{"project/.git"}, report.Unconfirmed)
}

func TestAReportIsSafeOnATerminal(t *testing.T) {
	require.Empty(t, Report{}.Lines("remedy"))
	require.Equal(t, []string{`left out, as credentials: app/.env, "app/\x1b[2J/.env" (remedy)`, "left out the credentials in app/.git/config"},
		Report{Credentials: []string{".env", "\x1b[2J/.env"}, Rewritten: []string{".git/config"}}.Under("app/.").Lines("remedy"))
}

func TestAWorktreeWithReftablesIsCopiedWhole(t *testing.T) {
	home := newHome(t)
	if home.sh("git init -q --ref-format=reftable main 2>/dev/null || echo old") != "" {
		t.Skip("needs Git 2.45")
	}
	home.at("main").sh("git commit -q --allow-empty -m first; git remote add origin https://" + token + "@git.test; git worktree add -q ../side")
	side, _ := home.at("side").copyOf(".")
	require.NoError(t, os.RemoveAll(home.path))
	require.Equal(t, "side\nada@example.test\nada@example.test\n", side.sh("git branch --show-current; git commit -q --allow-empty -m new; git log --format=%ae"))
}
