package review

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"strings"
)

//go:embed follow.sh
var followScript string

// hasGit reports whether the project has a repository of its own, and the workspace still has one too.
func (v *view) hasGit(ctx context.Context) (bool, error) {
	if !exists(v.base.hostPath(".git")) {
		return false, nil // a repository around the project is not copied
	}
	err := v.remote.run(ctx, "test -e .git", nil, nil)
	if _, isMissing := errors.AsType[*scriptError](err); isMissing {
		return false, nil
	}
	return err == nil, err
}

// followHead gives the sandbox's Git the user's new commits, so that they do not show there as uncommitted changes.
// If the sandbox has commits of its own, it gets a merge of both.
func (v *view) followHead(ctx context.Context, now head) (followed bool, _ error) {
	if has, err := v.hasGit(ctx); !has {
		return false, err
	}
	users, was := git{directory: v.base.Project}, v.base.Head
	wanted := now.Commit + "\n"
	if users.has(ctx, was.Commit) {
		wanted += "^" + was.Commit + "\n"
	}
	err := connect(
		func(pack io.Writer) error {
			return users.run(ctx, strings.NewReader(wanted), pack, "pack-objects", "--quiet", "--revs", "--stdout", "--delta-base-offset")
		},
		func(pack io.Reader) error {
			return v.remote.run(ctx, followScript, pack, nil, was.Commit, was.Branch, now.Commit, now.Branch)
		},
	)
	if err != nil {
		return false, fmt.Errorf("your new commits did not reach the sandbox's Git, which shows their changes as uncommitted: %w", err)
	}
	return true, nil
}
