//go:build linux

package container

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/driver/drivertest"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
)

var testEngine = cmp.Or(os.Getenv("SANDBOX_TEST_ENGINE"), "docker")

func open() sandbox.Keeper {
	return New(userconfig.Config{Engine: os.Getenv("A13N_SANDBOX_ENGINE"), Image: userconfig.DefaultImage, PrefersContainers: true})
}

func TestMain(m *testing.M) { drivertest.Main(m, open) }

// recorder stands before the engine, which others may use too. It notes the images that are imported, the sandboxes
// that get a checkpoint, and the containers and volumes that are made. It gives no container a network.
const recorder = `#!/bin/sh
engine=%s
for word; do case $word in
	a13n-sandbox-image:*) echo "$word" >>"$0.imported" ;;
	"--change=LABEL "*) echo "${word#* }" >>"$0.committed" ;;
esac; done
case $1 in create | run) verb=$1; shift; case "$*" in *--network=*) ;; *) set -- --network=none "$@" ;; esac; set -- $verb "$@" ;; esac
[ "$1" = create ] || exec $engine "$@"
id=$($engine "$@") || exit
$engine inspect --format='{{.Id}}{{range .Mounts}} {{.Name}}{{end}}' $id >>"$0.made"
echo $id
`

// A recordedEngine is the path of a recorder.
type recordedEngine string

// useEngine makes it the driver's, and removes the images that were imported through it.
func useEngine(t *testing.T) recordedEngine {
	if said, err := exec.Command(testEngine, "version").CombinedOutput(); err != nil {
		require.NotEqual(t, "true", os.Getenv("CI"), "needs %s: %s", testEngine, said)
		t.Skipf("needs %s: %s", testEngine, said)
	}
	drivertest.UseDaemon(t)
	e := recordedEngine(filepath.Join(t.TempDir(), testEngine))
	require.NoError(t, os.WriteFile(string(e), fmt.Appendf(nil, recorder, testEngine), 0o755))
	t.Setenv("A13N_SANDBOX_ENGINE", string(e))
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	t.Cleanup(func() {
		for _, name := range e.noted("imported") {
			_ = exec.Command(testEngine, "rmi", name).Run() // another run may use the same
		}
	})
	return e
}

func (e recordedEngine) noted(kind string) []string {
	text, _ := os.ReadFile(string(e) + "." + kind) // it is missing until the first
	return slices.Compact(slices.Sorted(strings.FieldsSeq(string(text))))
}

// present returns those of ours that the engine lists.
func present(t *testing.T, ours []string, listing ...string) []string {
	listed, err := exec.Command(testEngine, listing...).Output()
	require.NoError(t, err)
	return slices.DeleteFunc(ours, func(name string) bool { return !strings.Contains(string(listed), name) })
}

func (e recordedEngine) running(t *testing.T) []string {
	return present(t, e.noted("made"), "ps", "--quiet", "--no-trunc")
}

func (e recordedEngine) stored(t *testing.T) []string {
	state, err := filepath.Glob(filepath.Join(os.Getenv("XDG_STATE_HOME"), "a13n-sandbox", "*", "*"))
	require.NoError(t, err)
	stored := slices.Concat(state,
		present(t, e.noted("made"), "ps", "--all", "--quiet", "--no-trunc"),
		present(t, e.noted("made"), "volume", "ls", "--quiet"))
	// A checkpoint that has lost its name still has its label.
	for _, label := range e.noted("committed") {
		images, err := exec.Command(testEngine, "images", "--all", "--quiet", "--filter=label="+label).Output()
		require.NoError(t, err)
		stored = append(stored, strings.Fields(string(images))...)
	}
	if len(stored) == 0 {
		require.NoError(t, os.RemoveAll(string(e)+".committed")) // each takes a command
	}
	return stored
}

func TestTheContract(t *testing.T) {
	e := useEngine(t)
	drivertest.Run(t, drivertest.Subject{Open: open, Depth: drivertest.OnePath, Running: e.running, Stored: e.stored})
}
