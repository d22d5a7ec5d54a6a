package workspace

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// taken lists the files of a copy without ignored files, less Git's own.
func (d tree) taken(include ...string) (names []string) {
	d.Helper()
	source, err := Open(d.Context(), d.root(), Options{LeaveIgnored: true, Include: include})
	require.NoError(d, err)
	defer source.Close()
	require.NoError(d, source.Walk(d.Context(), ".", ".", func(e Entry) error {
		if !e.IsDir() && !slices.Contains(strings.Split(e.Name, "/"), ".git") {
			names = append(names, e.Name)
		}
		return nil
	}))
	slices.Sort(names)
	return names
}

func (d tree) listedByGit() []string {
	return slices.Sorted(strings.FieldsSeq(d.sh("git ls-files --cached --others --exclude-standard")))
}

func TestACopyLeavesOutWhatGitIgnores(t *testing.T) {
	home := newHome(t)
	home.sh(`echo '*.swp' >global; printf '[core]\nexcludesFile = ~/global\n' >more; printf '[include]\npath = more\n' >>.gitconfig`)
	project := home.repository("project")
	project.sh(`mkdir -p build/deep src/gen docs; printf 'build/\n*.log\n!keep.log\nconfig\n' >.gitignore; printf '/gen\n!b.swp\n' >src/.gitignore
		echo notes >>.git/info/exclude; echo '*' >rules; ln -s ../rules docs/.gitignore
		touch a.log keep.log notes a.swp src/b.swp src/c.swp src/gen/x src/new docs/gen build/out build/deep/tracked build/deep/keep.log
		git add -f build/deep/tracked`)
	require.Equal(t, slices.DeleteFunc(project.listedByGit(), func(word string) bool { return !exists(project.at(word).path) }), project.taken())
	require.Equal(t, []string{".gitignore", "b.swp", "new"}, project.at("src").taken())
	require.Subset(t, project.taken("src/gen/x", "ou*", "notes"), []string{"src/gen/x", "build/out", "notes"})

	project.sh(`git worktree add -q ../side; cd ../side; touch notes new`)
	require.Equal(t, []string{"file", "new"}, home.at("side").taken())

	ignores, err := NewIgnores(t.Context(), project.path, nil)
	require.NoError(t, err)
	for name, want := range map[string]bool{"not/there/a.log": true, "build/new/file": true, "build/deep/tracked": false, ".git/config": false, "not/there": false} {
		require.Equal(t, want, ignores.Has(name, false), name)
	}
}

func TestASubmoduleHasItsOwnRules(t *testing.T) {
	home := newHome(t)
	home.repository("library")
	project := home.repository("project")
	project.sh(`git submodule -q add ../library; printf '*.log\nlibrary\nclone\n' >.gitignore; git clone -q ../library clone
		echo '*.o' >library/.gitignore; touch library/a.log library/a.o a.o`)
	require.Equal(t, []string{".gitignore", ".gitmodules", "a.o", "file", "library/.gitignore", "library/a.log", "library/file"}, project.taken())
}

func TestAProjectIsItsRepositoryButNeverAHome(t *testing.T) {
	home := newHome(t)
	home.sh(`git init -q; echo '*' >.gitignore; mkdir plain; cd plain; echo '*.o' >.gitignore; touch a.c a.o`)
	home.repository("project").sh(`mkdir -p src/deep scratch; echo scratch >.gitignore`)
	require.Equal(t, []string{".gitignore", "a.c"}, home.at("plain").taken())
	for directory, want := range map[string][2]string{"plain": {"plain", "."}, "project/src/deep": {"project", "src/deep"}, "project/scratch": {"project/scratch", "."}} {
		project, name, err := Locate(t.Context(), home.at(directory).path)
		require.NoError(t, err)
		require.Equal(t, []string{home.at(want[0]).path, want[1]}, []string{project, name})
	}
	for _, directory := range []string{home.path, home.at("..").path, "/"} {
		_, _, err := Locate(t.Context(), directory)
		require.ErrorContains(t, err, "is no project")
	}
}
