//go:build !windows

package wincmd

import (
	"context"
	"os/exec"
	"strings"
)

// Command gives program the line as its one argument, which is how the tests' stand-ins take it. ctx kills it.
func Command(ctx context.Context, program, line string) *exec.Cmd {
	return exec.CommandContext(ctx, program, line)
}

// Path spells an absolute path of this machine as Wine and the stand-ins do.
func Path(path string) string { return "Z:" + strings.ReplaceAll(path, "/", `\`) }
