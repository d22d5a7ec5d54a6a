//go:build linux

package interactive

import (
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/procfs"
)

func sh(t *testing.T, directory, script string) string {
	t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = directory
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, string(output))
	return string(output)
}

// plantTree makes small files, a large one, links and odd names.
func plantTree(t *testing.T, files int, largeBytes int64) string {
	root := harness.Directory(t)
	for i := range files {
		directory := filepath.Join(root, fmt.Sprint("d", i/500))
		if i%500 == 0 {
			require.NoError(t, os.Mkdir(directory, 0o750))
		}
		require.NoError(t, os.WriteFile(filepath.Join(directory, fmt.Sprint(i)), fmt.Append(nil, i), 0o644))
	}
	for _, name := range []string{"two\nlines", "-rf", " a b ", "caf\xe9", "日本語", `back\slash`, "a:b", strings.Repeat("n", 255)} {
		require.NoError(t, os.WriteFile(filepath.Join(root, name), []byte(name), 0o600))
	}
	sh(t, root, fmt.Sprintf(`head -c %d /dev/urandom >large; mkdir empty; echo >tool; chmod 751 tool; ln tool twin
		ln -s d0/0 relative; ln -s /etc absolute; ln -s nowhere dangling; touch -h -d '2001-02-03 04:05:06.789' tool dangling empty`, largeBytes))
	return root
}

// survey describes all that a copy must keep, a line for each entry.
func survey(t *testing.T, root string) (lines []string) {
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info := try(entry.Info()).ok(t)
		target, _ := os.Readlink(path)
		line := fmt.Sprintf("%q %v %d %q", strings.TrimPrefix(path, root), info.Mode(), info.ModTime().UnixNano(), target)
		if stat, _ := info.Sys().(*syscall.Stat_t); info.Mode().IsRegular() {
			file, sum := try(os.Open(path)).ok(t), crc32.NewIEEE()
			defer file.Close()
			line += fmt.Sprint(try(io.CopyBuffer(sum, struct{ io.Reader }{file}, make([]byte, min(info.Size()+1, 1<<20)))).ok(t), sum.Sum32(), stat.Nlink)
		}
		lines = append(lines, line)
		return nil
	}))
	return lines
}

func requireSameTree(t *testing.T, want, got string) {
	t.Helper()
	wantLines, gotLines := survey(t, want), survey(t, got)
	for i := range min(len(wantLines), len(gotLines)) {
		require.Equal(t, wantLines[i], gotLines[i])
	}
	require.Len(t, gotLines, len(wantLines))
}

func TestATreeGoesInAndComesBack(t *testing.T) {
	overEveryCarrier(t, func(t *testing.T) {
		s, tree, back := open(t, harness.Config{}), plantTree(t, 20, 3<<20), filepath.Join(harness.Directory(t), "back")
		var sent, received int
		require.NoError(t, s.CopyIn(s.Ctx, tree, s.Path("tree"), func(n int) { sent += n }))
		require.Equal(t, fmt.Sprintln(s.Account.UID), s.Sh(t, `find tree -printf '%U\n' | sort -u`))
		require.NoError(t, s.CopyOut(s.Ctx, s.Path("tree"), back, func(n int) { received += n }))
		requireSameTree(t, tree, back)
		require.Greater(t, min(sent, received), 3<<20)

		// The work's own error comes through, not that of the stream that it broke.
		s.Sh(t, "chmod 0 tree/large")
		try(0, s.CopyIn(s.Ctx, tree+"/large", s.Path("tree/empty"), nil)).fails(t, eipv1.ErrorType_DENIED)
		err := s.CopyOut(s.Ctx, s.Path("tree"), back, nil)
		try(0, err).fails(t, eipv1.ErrorType_DENIED)
		require.ErrorContains(t, err, "large")
	})
}

// peakMemory follows a process to its end. Its rusage would start at this process's size.
func peakMemory(pid int) (peak int64) {
	for range time.Tick(5 * time.Millisecond) {
		latest, err := procfs.Memory(pid, "status", "VmHWM")
		if err != nil {
			break
		}
		peak = max(peak, latest)
	}
	return peak
}

func TestAHugeTreeIsCopiedInConstantMemory(t *testing.T) {
	t.Parallel()
	const mostMemory = 160 << 20 // with room for the race detector
	files, largeBytes := 2000, int64(256<<20)
	if os.Getenv("SANDBOX_TEST_LARGE") != "" { // minutes under the race detector, hence "make test-large"
		files, largeBytes = 50_000, 1<<30
	}
	server := harness.Serve(t, harness.Config{Carrier: harness.GRPC})
	tree, back := plantTree(t, files, largeBytes), filepath.Join(harness.Directory(t), "back")
	id := strings.TrimSpace(at(t, server, "session open").output(t))
	for _, paths := range [][]string{{tree, ":tree"}, {":tree", back}} {
		c := at(t, server, "cp", "--session", id, paths[0], paths[1])
		c.Cancel = nil // on a busy machine this takes longer than the usual patience
		peak := peakMemory(c.start(t).Process.Pid)
		require.Empty(t, c.output(t)+c.stderr.String())
		t.Logf("cp peaked at %d MiB", peak>>20)
		require.Positive(t, peak)
		require.Less(t, peak, int64(mostMemory), "cp")
	}
	daemon := server.Cmd.Process.Pid
	for _, p := range append(procfs.Descendants(daemon), procfs.Process{PID: daemon, CommandLine: "the daemon"}) {
		require.Less(t, try(procfs.Memory(p.PID, "status", "VmHWM")).ok(t), int64(mostMemory), p.CommandLine)
	}
	requireSameTree(t, tree, back)
}

func TestCpNamesItsCopiesAsCpDoes(t *testing.T) {
	t.Parallel()
	const (
		// g is the older, since a copy out replaces no file that is newer than its source.
		fixture = "mkdir -p d/sub there other; echo g >g; echo f >f; echo x >d/sub/x; ln -s f link; ln -s there door; ln -s ../there other/d; chmod -R a+rwX ."
		listing = `find . -printf '%p %y %l\n' | sort; grep -r . | sort`
	)
	server := harness.Serve(t, harness.Config{Carrier: harness.GRPC})
	for _, line := range []string{
		"f new", "f g", "f there", "f there/", "link new", "d new", "d new/", "d there", "d door", "d/. there", "f d there",
		"f new/", "f absent/new", "absent new", "d f", "f g new",
	} {
		for _, inward := range []bool{true, false} {
			model, ours, args := harness.Directory(t), harness.Directory(t), strings.Fields(line)
			// The account must own what it merges into, or it could not set its times.
			for _, directory := range []string{model, ours} {
				sh(t, directory, fmt.Sprintf("%s; chown -hR %d .", fixture, server.Account.UID))
			}
			succeeds := sh(t, model, "cp -a "+line+" 2>/dev/null && echo yes || true") != ""
			for i, arg := range args {
				if inward == (i == len(args)-1) {
					args[i] = ":" + ours + "/" + arg
				}
			}
			c := at(t, server, "cp", args...)
			c.Dir = ours
			require.Equal(t, succeeds, c.exitCode(t) == 0, "%v: %v", args, c.stderr)
			require.Equal(t, sh(t, model, listing), sh(t, ours, listing), args)
		}
	}

	here := harness.Directory(t)
	sh(t, here, fixture)
	at(t, server, "cp", ":"+here+"/d", here+"/other").fails(t, "cannot replace")
	for _, through := range []string{"/door/", "/door/."} {
		at(t, server, "cp", ":"+here+through, here+"/other").fails(t, "is a link")
	}
	at(t, server, "cp", "f", "g").fails(t, "colon")
	at(t, server, "cp", ":f", ":g").fails(t, "colon")
	at(t, server, "cp", "box:/f", ".").fails(t, "ambiguous")
}

func TestCpShowsProgressOnATerminal(t *testing.T) {
	t.Parallel()
	for _, paths := range [][]string{{"tree", ":copy"}, {":tree", "copy"}} {
		c := newCLI(t, "cp", "--local", paths[0], paths[1])
		sh(t, c.Dir, "mkdir tree; head -c 2097152 /dev/zero >tree/zeros")
		c.startOnTerminal(t)
		require.Zero(t, c.exitCode(t))
		awaitText(t, c.stdout, "done 2.0 MiB")
	}
}
