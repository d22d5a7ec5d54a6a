package wincmd

import (
	"context"
	"os/exec"
	"path/filepath"
	"syscall"
)

// Command gives program the line as it is. ctx kills it.
func Command(ctx context.Context, program, line string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, program)
	cmd.SysProcAttr = &syscall.SysProcAttr{CmdLine: `"` + program + `" ` + line}
	return cmd
}

// Path spells an absolute path of this machine with backslashes.
func Path(path string) string { return filepath.Clean(path) }
