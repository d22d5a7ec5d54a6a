package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

func (b *bench) runCases() []benchCase {
	const name, floorName = "A first `run -- true`, in ", "`cp -a` of the project"
	return []benchCase{
		{name: name + "Go's source tree", floorName: floorName, target: 1.5, prepare: func() (trial, trial, error) { return b.firstRun(1) }},
		{name: name + "ten times that", floorName: floorName, target: 1.5, prepare: func() (trial, trial, error) { return b.firstRun(10) }},
	}
}

// firstRun makes a project of so many copies of Go's source tree.
func (b *bench) firstRun(copies int) (ours, floor trial, _ error) {
	w, err := b.workshop()
	if err != nil {
		return nil, nil, err
	}
	goRoot, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return nil, nil, err
	}
	name := w.newName()
	project := filepath.Join(w.home, name)
	sh := func(script string, args ...string) error {
		cmd := exec.Command("sh", append([]string{"-ec", script, project}, args...)...)
		cmd.Dir, cmd.Env = w.home, []string{"PATH=" + os.Getenv("PATH")}
		return runQuietly(cmd, w.start)
	}
	b.cleanups = append(b.cleanups, func() error { return sh(`rm -rf "$0"`) })
	// A line makes each copy's files differ, since a sandbox keeps the same content only once.
	const script = `mkdir "$0"; cd "$0"; for n in $(seq "$2"); do
		cp -RL "$1/src" "$n"; chmod -R u+w "$n"; [ "$n" = 1 ] || find "$n" -type f -exec sh -c 'echo "$0" | tee -a "$@" >/dev/null' "$n" {} +; done`
	if err := sh(script, strings.TrimSpace(string(goRoot)), fmt.Sprint(copies)); err != nil {
		return nil, nil, err
	}
	// Or the disk would still be writing what came before.
	settle := func() error { syscall.Sync(); return nil }
	ours = amid(settle, func() error { return w.cliIn(project, "run", "--", "true") }, func() error { return w.cli("delete", "--yes", name) })
	floor = amid(settle, func() error { return sh(`cp -a "$0" "$0-copy"`) }, func() error { return sh(`rm -rf "$0-copy"`) })
	return ours, floor, nil
}
