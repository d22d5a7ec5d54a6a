//go:build linux

package wsl

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/driver/drivertest"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
	"a13n-sandbox/cmd/internal/wincmd/wincmdtest"
)

func open() sandbox.Driver { return New(userconfig.Config{}) }

func TestMain(m *testing.M) { drivertest.Main(m, open) }

// TestOnAStandIn builds the programs once.
func TestOnAStandIn(t *testing.T) {
	wincmdtest.UseWSL(t)
	for _, c := range []struct {
		name string
		run  func(*testing.T, wincmdtest.State)
	}{
		{"TheContract", theContract},
		{"AnyArgumentsReachSh", anyArgumentsReachSh},
		{"AnyDirectoryIsEntered", anyDirectoryIsEntered},
		{"WindowsIsOutOfReach", windowsIsOutOfReach},
		{"AnAgentIsCopiedIn", anAgentIsCopiedIn},
		{"APresetOnADriveIsReadThere", aPresetOnADriveIsReadThere},
		{"ImagesAreManagedInTheDistribution", imagesAreManagedInTheDistribution},
		{"AFailureIsNeverNoSandboxes", aFailureIsNeverNoSandboxes},
		{"WhatIsMissingIsToldFromWhatIsUnknown", whatIsMissingIsToldFromWhatIsUnknown},
		{"AProgramThatIsCutShortIsNotInstalled", aProgramThatIsCutShortIsNotInstalled},
	} {
		t.Run(c.name, func(t *testing.T) {
			wsl := wincmdtest.NewWSL(t)
			wsl.Set("old", "")
			c.run(t, wsl)
		})
	}
}

// The stand-in stops its distribution as soon as no wsl.exe is left, so a process that lasts from one call to the next shows that one holds it.
func theContract(t *testing.T, wsl wincmdtest.State) {
	drivertest.Run(t, drivertest.Subject{
		Open: open, Depth: drivertest.OnePath, StepsCoverRoot: true,
		Running: func(t *testing.T) []string { return running(t, wsl) },
		Stored: func(t *testing.T) []string {
			paths, err := filepath.Glob(filepath.Join(wsl.Path, "var-lib/a13n-sandbox-wsl/a13n-sandbox/*/*"))
			require.NoError(t, err)
			return slices.DeleteFunc(paths, func(path string) bool { return filepath.Base(filepath.Dir(path)) == "images" })
		},
	})
}

var firstOfASandbox = regexp.MustCompile(`(?s)\nState:\t[^ZX].*\nNSpid:\t\d+\t1\n`)

// running returns the first process of each sandbox, which outlives its others.
func running(t *testing.T, wsl wincmdtest.State) []string {
	paths, err := filepath.Glob("/proc/" + wsl.Get("pid") + "/root/proc/[0-9]*/status")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	return slices.DeleteFunc(paths, func(path string) bool {
		status, _ := os.ReadFile(path) // it may have ended
		return !firstOfASandbox.Match(status)
	})
}
