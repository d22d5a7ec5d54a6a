//go:build linux

package interactive

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// A developer is an ordinary account, with a repository in ~/project that has been copied to ~/inside.
// That folder stands for a sandbox's workspace, which --local reaches.
type developer struct {
	t    *testing.T
	home string
}

func newDeveloper(t *testing.T, prepare string) developer {
	t.Parallel()
	d := developer{t, harness.Directory(t)}
	d.sh(`mkdir ~/project; cd ~/project; git config --global user.name Dev; git config --global user.email dev@example.test
		git init -q -b main; echo one >a; echo one >b; echo all: >Makefile; ` + prepare + `
		git add -A; git commit -qm first; a13n-sandbox cp --local . :$HOME/inside`)
	return d
}

// try runs a script in the project.
func (d developer) try(script string) (output string, succeeded bool) {
	cmd := exec.CommandContext(harness.Context(d.t), "sh", "-ec", "cd ~/project 2>/dev/null || cd\n"+script)
	cmd.Env = []string{"HOME=" + d.home, "PATH=" + filepath.Dir(harness.Binary(d.t, "a13n-sandbox")) + ":/usr/bin:/bin", harness.RaceSettings}
	if account := harness.Unprivileged(d.t); os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(account.UID), Gid: uint32(account.GID)}}
	}
	printed, err := cmd.CombinedOutput()
	return string(printed), err == nil
}

func (d developer) sh(script string) string {
	d.t.Helper()
	output, succeeded := d.try(script)
	require.True(d.t, succeeded, output)
	return output
}

func (d developer) inside(script string) { d.t.Helper(); d.sh("cd ~/inside; " + script) }

// refused expects a script to fail and to change nothing in the project.
func (d developer) refused(script string) string {
	d.t.Helper()
	const listing = `find . ! -type d -printf '%p %i %T@\n' -o -print | sort`
	before := d.sh(listing)
	output, succeeded := d.try(script)
	require.False(d.t, succeeded, output)
	require.Equal(d.t, before, d.sh(listing))
	return output
}

const copyBack = "a13n-sandbox cp --local :$HOME/inside/. ."

func TestACopyOutLeavesAnExistingRepositoryAlone(t *testing.T) {
	d := newDeveloper(t, "")
	d.inside(`echo agent >a; git commit -qam inside; git config core.fsmonitor 'touch ~/ran'; echo 'touch ~/ran' >.git/hooks/post-commit; chmod +x .git/hooks/*`)
	d.sh(`echo mine >c; git add c; git commit -qm mine`)
	for _, flag := range []string{"", " --force"} {
		require.Contains(t, d.sh(copyBack+flag), "never changes a Git directory: .git")
	}
	require.Equal(t, "mine\nfirst\n M a\nagent\n", d.sh(`git log --format=%s; git status --short; cat a`))
	for _, destination := range []string{".git/hooks/", ".git/hooks/pre-commit", ".git/config"} {
		require.Contains(t, d.refused("a13n-sandbox cp --force --local :$HOME/inside/Makefile "+destination), "Git directory")
	}
	d.sh(`git commit -qam next; test ! -e ~/ran`)
}

func TestACopyOutRefusesToReplaceTheUsersWork(t *testing.T) {
	d := newDeveloper(t, "")
	// The user's changes are older than the sandbox's, so only the record can tell.
	d.sh(`echo mine >b; echo mine >new; touch -d 2001-01-01 b new`)
	d.inside(`echo agent | tee a b new more`)
	require.Contains(t, d.refused(copyBack), "changes that were made here: b, new\n")
	require.Contains(t, d.refused(`a13n-sandbox cp --local :$HOME/inside/a :$HOME/inside/b .`), "here: b\n")
	d.sh(copyBack + " --force")
	require.Equal(t, strings.Repeat("agent\n", 4), d.sh("cat a b new more"))

	// What a copy wrote may be replaced by the next, and so may what was copied in, whatever their times.
	d.inside(`echo again | tee a b; touch -d 2001-01-01 a b`)
	require.Equal(t, "again\nagain\n", d.sh("git checkout -q b; "+copyBack+" 2>/dev/null; cat a b"))
	d.sh(`echo mine >>a`)
	require.Contains(t, d.refused(copyBack), "here: a\n")
}

func TestAFileMadeInAFolderThatCameOutIsTheUsers(t *testing.T) {
	d := newDeveloper(t, "")
	d.sh(`mkdir empty; for folder in empty new; do
		a13n-sandbox cp --local :$HOME/inside/. $folder; echo mine >$folder/notes; touch -d 2001-01-01 $folder/notes; done`)
	d.inside(`echo agent >notes`)
	for _, folder := range []string{"empty", "new"} {
		require.Contains(t, d.refused(`a13n-sandbox cp --local :$HOME/inside/. `+folder), "here: "+folder+"/notes\n")
	}
}

func TestWithoutARecordTheNewerFileIsSpared(t *testing.T) {
	d := newDeveloper(t, "")
	d.sh(`rm -r ~/.local/state; echo mine | tee a b; touch -d 2001-01-01 a; touch -d 2101-01-01 b`)
	require.Contains(t, d.refused(copyBack), "here: b\n")
	require.Equal(t, "one\n", d.sh(`a13n-sandbox cp --local :$HOME/inside/a .; cat a`))
}

func TestANewRepositoryHasItsHistoryAndRunsNothing(t *testing.T) {
	d := newDeveloper(t, "")
	d.inside(`git init -q ~/lib; git -C ~/lib commit -q --allow-empty -m library
		git -c protocol.file.allow=always submodule -q add ~/lib lib; git commit -qm second
		git remote add origin https://example.test/project; git remote add helper 'ext::sh -c touch% ~/ran'
		git clone -q --bare . vendored; git init -q nested; mkdir pointer; echo "gitdir: $HOME/inside/.git" >pointer/.git
		printf '#!/bin/sh\ntouch ~/ran\n' >run; chmod +x run
		for directory in .git .git/modules/lib vendored nested/.git; do
			cp run $directory/hooks/pre-commit; cp run $directory/hooks/reference-transaction
			printf '[core]\nfsmonitor = ~/inside/run\n[include]\npath = ~/inside/more\n[alias]\nst = !touch ~/ran\n' >>$directory/config
		done
		echo ~/inside/.git >nested/.git/commondir; git config -f more core.pager ~/inside/run`)
	said := d.sh(`a13n-sandbox cp --force --local :$HOME/inside ../edited`)
	for _, name := range []string{"edited/.git/hooks/pre-commit", "config: core.fsmonitor", "pointer/.git"} {
		require.Contains(t, said, name)
	}
	require.Equal(t, "second\nfirst\nlibrary\nhttps://example.test/project\n", d.sh(`cd ../edited; git fsck --no-progress --no-dangling
		git log --format=%s; git -C lib log --format=%s; git config --get-regexp 'remote.*url' | cut -d' ' -f2`))
	d.sh(`cd ../edited; for tree in . lib nested; do git -C $tree status; git -C $tree commit --allow-empty -m more; done
		git -C vendored branch other; ! grep -r ran .git/config vendored/config; test ! -e pointer/.git; test ! -e ~/ran`)
}

func TestARepositoryCannotBePutTogetherFromSeveralCopies(t *testing.T) {
	d := newDeveloper(t, "")
	d.inside(`mkdir -p part/objects part/refs; git config -f part/config core.fsmonitor 'touch ~/ran'`)
	d.sh(copyBack)
	require.Contains(t, d.refused(`a13n-sandbox cp --local :$HOME/inside/.git/HEAD part/`), "into a Git directory")
}

func TestANewRepositoryCannotTrackTheUsersCredentials(t *testing.T) {
	d := newDeveloper(t, "")
	d.inside(`touch .env; git add .env; rm .env`)
	d.sh(`rm -rf .git; echo TOKEN=1 >.env`)
	require.Contains(t, d.sh(copyBack+"; test ! -e .git"), "unasked: .git ")
}

func TestFilesThatToolsRunAreHeldBack(t *testing.T) {
	d := newDeveloper(t, `mkdir .vscode scripts hooks conf; echo {} | tee .vscode/tasks.json conf/mcp.json scripts/check scripts/build >/dev/null
		ln -s conf/mcp.json .mcp.json; ln -s ../../scripts/check .git/hooks/pre-push; git config core.hooksPath hooks; ln -s later/cursor .cursor`)
	d.inside(`mkdir -p .claude sub/.github/workflows elsewhere/hooks; ln -s ../elsewhere conf/.github; ln -s elsewhere later
		echo agent | tee Makefile scripts/build sub/.github/workflows/ci.yml \
			.claude/settings.json sub/.EnvRC 'sub/.mcp.json. ' sub/MCP~1.JSO "$(printf '.env\342\200\214rc')" conf/mcp.json scripts/check hooks/pre-commit`)
	said := d.sh(copyBack)
	require.Contains(t, said, `unasked: .claude, ".env\u200crc", conf/.github, conf/mcp.json, hooks, later, scripts/check, sub/.EnvRC, "sub/.mcp.json. ", sub/MCP~1.JSO (`)
	require.Equal(t, " M Makefile\n M scripts/build\n?? sub/.github/workflows/ci.yml\n", d.sh(`git status --short -uall`))

	d.sh(`ln -s .vscode door`)
	for _, destination := range []string{".envrc", "door/tasks.json", "conf/mcp.json"} {
		require.Contains(t, d.refused(`a13n-sandbox cp --local :$HOME/inside/Makefile `+destination), "--force")
	}
	require.Equal(t, "agent\nagent\n", d.sh(copyBack+" --force 2>/dev/null; cat .claude/settings.json .mcp.json"))
}

func TestTheScriptsThatGitsSettingsNameAreHeldBack(t *testing.T) {
	d := newDeveloper(t, `mkdir checks; touch ssh helper pager status checks/pre-commit
		git config core.sshCommand './ssh -q'; git config credential.https://git.test.helper '!./helper'; git config pager.log ./pager; git config alias.st '!./status'
		git config alias.all 'add a'; mkdir -p ~/settings/git; git config -f ~/settings/git/config core.hooksPath checks`)
	d.inside(`echo agent | tee a ssh helper pager status checks/pre-commit`)
	require.Contains(t, d.sh("XDG_CONFIG_HOME=~/settings "+copyBack), "unasked: checks, helper, pager, ssh, status (")
}

func TestACopyOutDoesNotOpenAFolderToOthers(t *testing.T) {
	d := newDeveloper(t, "chmod 700 .")
	d.inside(`chmod 777 .`)
	require.Equal(t, "700\n", d.sh(copyBack+" 2>/dev/null; stat -c %a ."))
}
