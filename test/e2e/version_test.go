//go:build linux

package e2e

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"

	"a13n-sandbox/test/internal/harness"
)

func TestCLIPrintsItsNameAndVersion(t *testing.T) {
	for _, flag := range []string{"--version", "-v"} {
		output := try(exec.Command(harness.Binary(t, "a13n-sandbox"), flag).Output()).ok(t)
		assert.Regexp(t, `^a13n-sandbox \d+\.\d+\.\d+\S*\n$`, string(output))
	}
}
