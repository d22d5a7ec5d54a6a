//go:build linux

package snapshot

import (
	"archive/tar"
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"
)

var parts = []string{"upper"}

func sh(t require.TestingT, directory, script string) string {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = directory
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
	return string(output)
}

// survey describes a tree with programs that share no code with this package.
func survey(t require.TestingT, directory string) string {
	return sh(t, directory, `find . -printf '%p %y %m %U:%G %n %T@ %l\n' | sort; find . -type f -size -2000k -exec cksum {} + | sort`)
}

func newGeneration(t *testing.T) string {
	generation := t.TempDir()
	require.NoError(t, os.Mkdir(generation+"/upper", 0o755))
	return generation
}

func restored(t *testing.T, store, id string) string {
	generation := t.TempDir()
	require.NoError(t, Restore(store, id, generation))
	return generation
}

func TestEveryCheckpointRestoresWhatWasThere(t *testing.T) {
	changes := []string{
		"echo %[2]s >%[1]s", "echo %[2]s >>%[1]s", "mkdir -p %[1]s", "rm -rf %[1]s", "mv %s %s", "ln %s %s", "ln -s /%s %s", "mkfifo %[1]s.fifo", "chmod 4751 %[1]s",
		"head -c 70000 /dev/urandom >%[1]s", "truncate -s 300000 %[1]s", "cp -p %[1]s was && tr a-z b-za <was >%[1]s && touch -r was %[1]s",
	}
	name := rapid.SampledFrom([]string{"a", "b", "a/b", "a/c", "'caf\xe9 x'"})
	rapid.Check(t, func(r *rapid.T) {
		store, generation := t.TempDir(), newGeneration(t)
		var wanted []string
		for step := range 3 {
			script := "set +e"
			for _, change := range rapid.SliceOfN(rapid.SampledFrom(changes), 0, 6).Draw(r, "changes") {
				line, _, _ := strings.Cut(fmt.Sprintf(change, name.Draw(r, "first"), name.Draw(r, "second")), "%!")
				script += "; " + strings.ReplaceAll(line, "ln -s /", "ln -s nowhere/")
			}
			sh(r, generation+"/upper", script+"; true")
			wanted = append(wanted, survey(r, generation+"/upper"))
			require.NoError(r, Save(store, fmt.Sprint(step), generation, parts, Mapped{}))
			back := rapid.IntRange(0, step).Draw(r, "back")
			copied := restored(t, store, fmt.Sprint(back))
			require.Equal(r, wanted[back], survey(r, copied+"/upper"))
			if rapid.Bool().Draw(r, "goes on there") {
				generation = copied
			}
		}
	})
}

func sizeOf(t *testing.T, path string) int64 {
	var stat unix.Stat_t
	require.NoError(t, unix.Stat(path, &stat))
	return stat.Blocks * 512
}

// age waits until the file system's clock has moved on from the last change.
func age(t *testing.T) {
	probe := filepath.Join(t.TempDir(), "probe")
	var first, now unix.Stat_t
	for require.NoError(t, unix.Stat(filepath.Dir(probe), &first)); now.Ctim.Nano() < first.Ctim.Nano()+int64(20*time.Millisecond); {
		require.NoError(t, os.WriteFile(probe, []byte{0}, 0o600))
		require.NoError(t, unix.Stat(probe, &now))
	}
}

func TestACheckpointHoldsOnlyWhatChangedAndAForkOutlivesItsOrigin(t *testing.T) {
	store, other, generation := t.TempDir(), t.TempDir(), newGeneration(t)
	sh(t, generation, "head -c 1000000 /dev/urandom >upper/large; truncate -s 1T upper/sparse; echo end >>upper/sparse")
	age(t)
	require.NoError(t, Save(store, "first", generation, parts, Mapped{}))
	sh(t, generation, "echo new >upper/small; touch upper/large")
	require.NoError(t, SaveInto(other, store, "fork", generation, parts, Mapped{}))
	require.Less(t, sizeOf(t, store+"/first"), int64(2_000_000))
	require.Less(t, sizeOf(t, other+"/fork"), int64(100_000))

	require.NoError(t, os.RemoveAll(store))
	twin := restored(t, other, "fork")
	require.Equal(t, survey(t, generation+"/upper"), survey(t, twin+"/upper"))
	require.Equal(t, "end\n", sh(t, twin, "tail -c 4 upper/sparse"))
}

func TestASecondWriteThroughAMappingIsSaved(t *testing.T) {
	store, generation := t.TempDir(), newGeneration(t)
	sh(t, generation, "echo 0 >upper/data")
	file, err := os.OpenFile(generation+"/upper/data", os.O_RDWR, 0)
	require.NoError(t, err)
	defer file.Close()
	memory, err := unix.Mmap(int(file.Fd()), 0, 1, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	require.NoError(t, err)
	memory[0] = '1'
	age(t)
	require.NoError(t, Save(store, "mapped", generation, parts, mappedBy([]int{os.Getpid()})))
	memory[0] = '2'
	require.NoError(t, unix.Munmap(memory))
	require.NoError(t, Save(store, "unmapped", generation, parts, Mapped{}))
	require.Equal(t, "2\n", sh(t, restored(t, store, "unmapped"), "cat upper/data"))
}

func TestAnOverlayShowsTheSameAfterARestoreAndInAnExport(t *testing.T) {
	if exec.Command("unshare", "--map-root-user", "--mount", "true").Run() != nil {
		t.Skip("this needs user namespaces")
	}
	lower, store, generation := t.TempDir(), t.TempDir(), newGeneration(t)
	sh(t, lower, "mkdir -p kept gone emptied/old workspace/covered; touch kept/a kept/b gone/c replaced")
	inOverlay := func(generation, script string) string {
		return sh(t, generation, fmt.Sprintf(`mkdir -p work root; unshare --map-root-user --mount sh -ec '
			mount -t overlay -o userxattr,lowerdir=%s,upperdir=upper,workdir=work overlay root; cd root; %s'; chmod -R u+rwx work`, lower, script))
	}
	const list = `find . -mindepth 1 ! -path "./workspace/*" -printf "%P\n" | LC_ALL=C sort`
	want := inOverlay(generation, "rm -r kept/a gone emptied replaced; mkdir emptied replaced; echo new >emptied/new; ln emptied/new twin; "+list)
	require.NoError(t, Save(store, "1", generation, parts, Mapped{}))
	require.Equal(t, want, inOverlay(restored(t, store, "1"), list))

	var stream bytes.Buffer
	require.NoError(t, Export(&stream, []string{generation + "/upper", lower}, map[string]string{"workspace": t.TempDir()}))
	got, links := "", map[string]string{}
	for entries := tar.NewReader(&stream); ; {
		header, err := entries.Next()
		if err != nil {
			require.ErrorIs(t, err, io.EOF)
			break
		}
		got, links[header.Name] = got+strings.TrimSuffix(header.Name, "/")+"\n", header.Linkname
	}
	require.Equal(t, want, got)
	require.Equal(t, "emptied/new", links["twin"])
}

func TestFrozenProcessesWriteNothingAndGoOnUnawares(t *testing.T) {
	directory := t.TempDir()
	// With job control, bash would report a job that a signal had stopped.
	cmd := exec.Command("bash", "-mc", `(echo; while [ ! -e stop ]; do /bin/echo >>count; done) & wait $!; echo "ended $?"`)
	cmd.Dir = directory
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	lines := bufio.NewScanner(out)
	require.True(t, lines.Scan())
	for range 5 {
		frozen, err := Freeze(t.Context(), cmd.Process.Pid)
		require.NoError(t, err)
		before := survey(t, directory)
		age(t)
		after := survey(t, directory)
		frozen.Thaw()
		require.Equal(t, before, after)
	}
	sh(t, directory, "touch stop")
	require.True(t, lines.Scan())
	require.Equal(t, "ended 0", lines.Text())
	require.NoError(t, cmd.Wait())
}
