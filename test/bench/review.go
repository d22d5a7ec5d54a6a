package main

import (
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

func (b *bench) reviewCases() []benchCase {
	return []benchCase{
		{name: "`diff` after one file changed, in Go's source tree", floorName: "`git diff HEAD`", target: 1, prepare: b.afterEdit("diff", "diff", "HEAD")},
		{name: "`undo` of a step that changed one file, in Go's source tree", floorName: "`git stash -u`", target: 1, prepare: b.afterEdit("undo", "stash", "-u")},
	}
}

// afterEdit makes the same change in a repository and in a sandbox with a copy of it, and then times our command and Git's.
func (b *bench) afterEdit(command string, git ...string) func() (ours, floor trial, _ error) {
	return func() (ours, floor trial, _ error) {
		s, err := b.stage(usualImage)
		if err != nil {
			return nil, nil, err
		}
		goRoot, err := exec.Command("go", "env", "GOROOT").Output()
		if err != nil {
			return nil, nil, err
		}
		name := s.newName()
		project := filepath.Join(s.home, name)
		run := func(args ...string) error {
			cmd := exec.Command(args[0], args[1:]...)
			cmd.Dir, cmd.Env = s.home, []string{"HOME=" + s.home, "PATH=/usr/local/bin:/usr/bin:/bin"}
			return runQuietly(cmd, s.start)
		}
		// Git reads again each file that is as new as its index, so the files keep their old times.
		const script = `cp -RLp "$1/src" "$2"; chmod -R u+w "$2"; cd "$2"; git init -q; git add -A
			git config user.name A; git config user.email a@example.test; git -c gc.auto=0 commit -qm first`
		if err := run("sh", "-ec", script, "sh", strings.TrimSpace(string(goRoot)), project); err != nil {
			return nil, nil, err
		}
		b.cleanups = append(b.cleanups, func() error { return errors.Join(s.deleting(name)(), run("rm", "-rf", project)) })
		if err := s.cli(append(s.createArgs(name), "--copy", project)...); err != nil {
			return nil, nil, err
		}
		syscall.Sync() // or the disk would still be writing during the first trials
		const edit = `echo "// $$" >>"$0/net/http/server.go"`
		ours = amid(
			func() error { return s.cli(execArgs(name, "sh", "-c", edit, "/workspace")...) },
			func() error { return s.cli(command, name) }, nothing)
		floor = amid(
			func() error { return run("sh", "-c", edit, project) },
			func() error { return run(append([]string{"git", "-C", project}, git...)...) }, nothing)
		return ours, floor, nil
	}
}
