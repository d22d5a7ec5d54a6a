package devcontainer

import (
	"bytes"
	"context"
	"path/filepath"
	"strings"
)

// lockMismatch is what the CLI says when it would have to change a frozen lock file.
const lockMismatch = "Lockfile does not match"

// lockFlags make `devcontainer up` follow the project's lock file of features, and never write one.
func (c *container) lockFlags(ctx context.Context) []string {
	if len(c.config.featureOptions()) == 0 {
		return nil
	}
	folder, name := filepath.Split(c.project.config)
	lock, _ := readText(folder + strings.TrimSuffix(name, ".json") + "-lock.json") // most projects have none
	wanted := []string{"--no-lockfile"}
	if len(bytes.TrimSpace(lock)) > 0 {
		wanted = []string{"--frozen-lockfile", "--experimental-frozen-lockfile"}
	}
	// A CLI refuses a flag that it does not know. One before 0.87 makes no lock file unasked, and hides its older flag.
	help, _ := c.cliCommand(ctx, "up", "--help").Output() // if it fails, so will up
	if bytes.Contains(help, []byte(wanted[0])) {
		return wanted[:1]
	}
	return wanted[1:]
}
