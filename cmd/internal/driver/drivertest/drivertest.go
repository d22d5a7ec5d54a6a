// Package drivertest states what a [sandbox.Driver] must do under the Manager, as one suite for every driver.
//
// A driver's TestMain calls [Main], and its test calls [UseDaemon] and then [Run].
package drivertest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/programs"
)

const (
	// allVariable asks for the whole suite, where a driver's test would choose a part.
	allVariable = "SANDBOX_TEST_DRIVERS"
	// programsVariable names a directory that has a static a13n-envd, which is then not built.
	programsVariable = "SANDBOX_TEST_PROGRAMS"
)

// An Opener returns the driver. It may depend on the environment, and on nothing else that a child process lacks.
type Opener func() sandbox.Driver

// A Depth is how much of the suite is run, unless SANDBOX_TEST_DRIVERS is "all".
type Depth int

// Each includes those before it.
const (
	// OnePath is one sandbox's life.
	OnePath Depth = iota
	// NoKills leaves out the kill at each step of each change, and Debian.
	NoKills
	Whole
)

// A Subject is a driver under test, whose user has no sandbox yet.
type Subject struct {
	Open  Opener
	Depth Depth
	// HasOnlyRoot says that its sandboxes can have no other account.
	HasOnlyRoot bool
	// StepsCoverRoot says that its steps cover more than the workspace.
	StepsCoverRoot bool
	// SavesOnlyWorkspace is as in [sandbox.Abilities].
	SavesOnlyWorkspace bool
	// SurveysImage says that it learns of an image by starting our program in it. So a variable that stops any Go program
	// stops the sandbox, and the group of a USER is the runtime's choice.
	SurveysImage bool
	// Publish, unless it is nil, returns what the driver can be given in place of the reference of an image in a file.
	Publish func(t *testing.T, reference string) string
	// Running names the processes of the user's sandboxes, and Stored all else but cached images. Neither asks the driver.
	Running, Stored func(t *testing.T) []string
}

// Run runs the cases one after another, since a change sweeps up what any other has left.
func Run(t *testing.T, subject Subject) {
	if os.Getenv(allVariable) == "all" {
		subject.Depth = Whole
	}
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	if subject.SavesOnlyWorkspace {
		t.Setenv(otherMarkVariable, sandbox.Workspace+"/.mark")
	}
	if subject.Publish == nil {
		subject.Publish = func(_ *testing.T, reference string) string { return reference }
	}
	busyBox := subject.Publish(t, imagetest.BusyBox(t))
	for _, c := range []struct {
		name  string
		depth Depth
		run   func(user)
	}{
		{"ALifeFromCreateToDelete", OnePath, aLifeFromCreateToDelete},
		{"StepsLastAsLongAsTheSandbox", OnePath, stepsLastAsLongAsTheSandbox},
		{"AFailedChangeLeavesTheSandboxAsItWas", NoKills, aFailedChangeLeavesTheSandboxAsItWas},
		{"AStoppedSandboxStartsOnUse", NoKills, aStoppedSandboxStartsOnUse},
		{"ASandboxForOneCommandEndsWithItsMaker", NoKills, aSandboxForOneCommandEndsWithItsMaker},
		{"ASandboxExpiresWithoutItsMaker", NoKills, aSandboxExpiresWithoutItsMaker},
		{"OtherAccountsShareTheSandbox", NoKills, otherAccountsShareTheSandbox},
		{"OnlyACommandNeedsASecret", NoKills, onlyACommandNeedsASecret},
		{"AnImageOfOneProgramRuns", NoKills, anImageOfOneProgramRuns},
		{"AnImageIsUsedAsItIs", NoKills, anImageIsUsedAsItIs},
		{"DebianRuns", Whole, debianRuns},
		{"Races", NoKills, races},
		{"Kills", Whole, kills},
	} {
		if c.depth <= subject.Depth {
			user{t: t, subject: subject, manager: newManager(subject.Open), image: busyBox}.run(c.name, c.run)
		}
	}
}

func lockDirectory() string { return filepath.Join(os.Getenv("XDG_STATE_HOME"), "locks") }

func newManager(open Opener) *sandbox.Manager {
	driver := open()
	return sandbox.NewManager(sandbox.Options{Drivers: []sandbox.Driver{driver}, Preferred: driver.Name(), LockDirectory: lockDirectory(), Directory: lockDirectory() + ".data"})
}

// UseDaemon puts a static a13n-envd, which any account can run, on the PATH of t and its child processes.
func UseDaemon(t *testing.T) {
	t.Helper()
	if os.Getenv(programsVariable) == "" {
		t.Setenv(programsVariable, buildDaemon(t))
	}
	t.Setenv("PATH", os.Getenv(programsVariable)+string(os.PathListSeparator)+os.Getenv("PATH"))
}

func buildDaemon(t *testing.T) (directory string) {
	directory, err := os.MkdirTemp("", "a13n-programs-") // only its owner can enter a t.TempDir
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, os.RemoveAll(directory)) })
	require.NoError(t, os.Chmod(directory, 0o755))
	require.NoError(t, programs.Build(directory, "a13n-sandbox/cmd/a13n-envd"))
	return directory
}
