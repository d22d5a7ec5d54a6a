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

func open() sandbox.Driver {
	return New(userconfig.Config{Engine: os.Getenv("A13N_SANDBOX_ENGINE"), Image: userconfig.DefaultImage, PrefersContainers: true})
}

func TestMain(m *testing.M) { drivertest.Main(m, open) }

// recorder stands before the engine, which others may use too. It notes the images that are imported, the identities of sandboxes, and
// the containers and volumes that are made, but for holders: a list makes those for anyone's checkpoints. It gives no container a network.
const recorder = `#!/bin/sh
engine=%s verb=$1
for word; do case $word in
	a13n-sandbox-image:*) echo "$word" >>"$0.imported" ;;
	--label=a13n-sandbox.id=* | "--change=LABEL a13n-sandbox.id="*) echo "${word##*=}" >>"$0.identities" ;;
esac; done
case $verb in create | run) shift; case "$*" in *--network=*) ;; *) set -- --network=none "$@" ;; esac; set -- $verb "$@" ;; esac
case "$*" in create*--name=a13n-draft-*) ;; *) exec $engine "$@" ;; esac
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

func listed(t *testing.T, listing ...string) []string {
	printed, err := exec.Command(testEngine, listing...).Output()
	require.NoError(t, err)
	return strings.Fields(string(printed))
}

// present returns those of ours that the engine lists.
func present(t *testing.T, ours []string, listing ...string) []string {
	return slices.DeleteFunc(listed(t, listing...), func(name string) bool { return !slices.Contains(ours, name) })
}

func (e recordedEngine) running(t *testing.T) []string {
	return present(t, e.noted("made"), "ps", "--quiet", "--no-trunc")
}

func (e recordedEngine) stored(t *testing.T) []string {
	inState := func(pattern string) []string {
		paths, err := filepath.Glob(filepath.Join(os.Getenv("XDG_STATE_HOME"), "a13n-sandbox", pattern))
		require.NoError(t, err)
		return paths
	}
	stored := slices.Concat(inState("changes/*"),
		present(t, e.noted("made"), "ps", "--all", "--quiet", "--no-trunc"),
		present(t, e.noted("made"), "volume", "ls", "--quiet"))
	// A holder has the label too, and so has a checkpoint that has lost its name.
	for _, id := range e.noted("identities") {
		stored = slices.Concat(stored, inState("sandboxes/*/"+id+"-*"),
			listed(t, "ps", "--all", "--quiet", "--filter=label="+labelID+"="+id),
			listed(t, "images", "--all", "--quiet", "--filter=label="+labelID+"="+id))
	}
	if len(stored) == 0 {
		require.NoError(t, os.RemoveAll(string(e)+".identities")) // each takes two commands
	}
	return stored
}

func TestTheContract(t *testing.T) {
	e := useEngine(t)
	drivertest.Run(t, drivertest.Subject{Open: open, Depth: drivertest.OnePath, Running: e.running, Stored: e.stored})
}
