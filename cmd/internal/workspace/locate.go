package workspace

import (
	"context"
	"fmt"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/subpath"
)

// Locate returns the project that directory lies in, absolute and without links, and directory's name in it.
// That is the top of its repository, or else directory itself. A home directory, and what holds one, is no project.
func Locate(ctx context.Context, directory string) (project, name string, err error) {
	if directory, err = hostpath.Real(directory); err == nil {
		directory, err = hostpath.Abs(directory)
	}
	if err != nil {
		return "", "", err
	}
	directory = realPath(directory)
	if hostpath.HoldsHome(directory) {
		return "", "", fmt.Errorf("%q is no project, as it is or holds a home directory: go to the project's own folder", directory)
	}
	top := enclosingTree(directory)
	if top == "" || hostpath.HoldsHome(top) {
		return directory, ".", nil
	}
	name, _ = subpath.Name(top, directory)
	if ignores, _ := NewIgnores(ctx, top, nil); ignores.Has(name, true) {
		return directory, ".", nil // a copy of the repository would not have it
	}
	return top, name, nil
}

// enclosingTree returns the top of the nearest repository that holds directory, or "".
func enclosingTree(directory string) string {
	for tree := directory; ; tree = hostpath.Dir(tree) {
		if speaksFor(tree+"/.git", directory) {
			if _, ok := repositoryOf(tree); ok {
				return tree
			}
		}
		if hostpath.IsRoot(tree) {
			return ""
		}
	}
}
