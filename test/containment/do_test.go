//go:build linux

package containment

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/procfs"
)

func TestDoIsReadOnlyAndTemporaryByDefault(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		script := `id -u; pwd; echo $HOME; find /home /root /run /tmp /var/tmp -mindepth 1; touch ~/a /tmp/b && ! touch new 2>&1`
		for range 2 {
			require.Equal(t, fmt.Sprintf("%d\n%s\n/tmp/home\n/tmp/home\ntouch: cannot touch 'new': Read-only file system\n", c.account.UID, c.project),
				c.output(sh(script)...))
		}
		require.Empty(t, c.list(c.temporary))
	})
}

func TestDoPassesThrough(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		cmd := c.cli(sh(`cat; echo "$A $TOKEN" >&2; exit 7`, "-e", "A=b=c", "--env", "TOKEN")...)
		cmd.Stdin = strings.NewReader("in\x00put")
		require.Equal(t, outcome{7, "in\x00put", "b=c " + secret + "\n"}, c.finish(cmd))

		cmd = c.start(c.cli(sh(`trap 'exit 9' INT; echo; while :; do sleep 0.05; done`)...))
		require.NoError(t, cmd.Process.Signal(syscall.SIGINT))
		require.EqualError(t, cmd.Wait(), "exit status 9")
	})
}

func TestDoOnATerminal(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		master, terminal, err := pty.Open()
		require.NoError(t, err)
		defer master.Close()
		require.NoError(t, pty.Setsize(master, &pty.Winsize{Rows: 31, Cols: 97}))
		cmd := c.cli(sh("stty size </dev/tty", "-t")...)
		cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
		require.NoError(t, cmd.Run())
		require.NoError(t, terminal.Close())
		shown, _ := io.ReadAll(master) // ends with EIO
		require.Equal(t, "31 97\r\n", string(shown))
	})
}

func TestValuesReachNoLogAndNoOtherProcess(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		log := "../audit.log" // root keeps it only where nobody cannot write
		if c.ordinary {
			log = "audit.log"
		}
		cmd := c.start(c.cli(sh(`test -n "$A" && test ! -s `+log+" && echo && sleep 600", "-e", "A="+secret, "--audit", log)...))
		family := procfs.Descendants(cmd.Process.Pid)
		require.GreaterOrEqual(t, len(family), 3, "the daemon, its worker and the command")
		for _, process := range family {
			assert.NotContains(t, process.CommandLine, secret)
		}
		require.Contains(t, c.read(log), `"action":"process.start"`)
		require.NotContains(t, c.read(log), secret)
	})
}

func TestWhatIsHiddenSuggestsAPayload(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		c.directory = filepath.Dir(c.write(c.home+"/script.sh", "#!/bin/sh\npwd"))
		require.Equal(t, "/tmp/home\n", c.output("do", "--", "pwd"))
		c.fails([]string{"do", "--", "./script.sh"}, 127, "script.sh is hidden", "--payload")
		c.fails([]string{"do", "-w", ".", "--", "pwd"}, 125, "is hidden", "--mount")
		require.Equal(t, "/workspace\n", c.output("do", "--payload", "script.sh", "--", "./script.sh"))
		require.NotContains(t, c.run("do", "--", "no-such-program").stderr, "is hidden")
	})
}

func TestMounts(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		out := c.mkdir(c.home + "/out, put")
		c.output(sh("cat /new/notes >result && ! touch /in/new && test -f /in/notes", "-w", "/new/out",
			"--mount", "type=bind,source=.,destination=/in,readonly", "--mount", "src=notes,dst=/new/notes,ro",
			"--mount", `type=bind,"source=`+out+`",target=/new/out`)...)
		require.Equal(t, "granted\n", c.read(out+"/result"))
		require.NoDirExists(t, "/new")
	})
}

func TestUser(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		args := sh("id -u; id -g; grep CapEff /proc/self/status", "--user", "neighbour:12")
		if c.ordinary {
			c.fails(args, 125, "only root")
		} else {
			require.Equal(t, "4177\n12\nCapEff:\t0000000000000000\n", c.output(args...))
		}
	})
}

func TestMistakesExit125(t *testing.T) {
	t.Parallel()
	c := newCaller(t, true)
	for flags, cause := range map[string]string{
		"--memory lots":                   "512m or 2GiB",
		"--user no-such-user":             "no-such-user",
		"--mount src=gone,dst=/a":         "no such file",
		"-w /no/such/place":               "/no/such/place",
		"--import-tar gone.tar":           "gone.tar",
		"--import-tar notes":              "cannot import notes",
		"--export-tar gone/s.tar":         "cannot export to gone/s.tar",
		"--export-tar .":                  "not a regular file",
		"--sync-tar a.tar --export-tar b": "give it alone",
		"--audit notes/a.json":            "audit log",
	} {
		c.fails(sh("true", strings.Fields(flags)...), 125, cause)
	}
	require.Empty(t, c.list(c.temporary))
}

func TestDryRunShowsThePlanAndCreatesNothing(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		plan := c.output(sh("echo ran", "--dry-run", "--payload", ".", "--sync-tar", "s.tar", "--audit", "audit.log", "--timeout", "90", "--max-output", "2MiB",
			"-e", "A="+secret, "--secret", "TOKEN:example.test", "--mount", "src=notes,dst=/notes,ro")...)
		for _, line := range []string{
			"network +only example.test", "limits +timeout 1m30s, output 2 MiB", "variables +A .*HOME .*PATH .*TOKEN.*", " +" + c.home + " +hidden",
			` +/workspace +a copy of \. \(entries: 1, size: 8 bytes\), under a temporary overlay`, " +/notes +" + c.path("notes") + ", read-only",
		} {
			assert.Regexp(t, "(?m)^"+line+"$", plan)
		}
		require.NotContains(t, plan, secret)
		require.Equal(t, []string{"notes"}, c.list("."))
		require.Empty(t, c.list(c.temporary))
	})
}

func TestEachLimitStopsTheCommandAndIsNamed(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		c.fails(sh("while :; do :; done", "--timeout", "300ms"), 124, "timed out")
		flood := c.run(sh("head -c 10000000 /dev/zero; sleep 600", "--max-output", "64k")...)
		require.Equal(t, 125, flood.code)
		require.Len(t, flood.stdout, 64<<10)
		require.Contains(t, flood.stderr, "limit on output")

		if trial := c.run(sh("true", "--pids", "64", "--memory", "1g", "--cpus", "1")...); c.ordinary && trial.code != 0 {
			require.Equal(t, 125, trial.code)
			require.Contains(t, trial.stderr, "cannot be enforced", "without a delegated cgroup, it is refused")
			return
		}
		c.fails(sh("for i in {1..100}; do sleep 600 & done; wait", "--pids", "16"), 137, "limit on processes")
		c.fails(sh("head -c 300000000 /dev/zero | tail", "--memory", "32m"), 137, "limit on memory")

		cmd := c.start(c.cli(sh("echo; while :; do :; done", "--cpus", "0.05")...))
		harness.Until(t, "the kernel throttles the command", func() bool {
			for _, directory := range cgroupsOf(cmd.Process.Pid) {
				stat, _ := os.ReadFile(directory + "/cpu.stat")
				if _, count, found := strings.Cut(string(stat), "nr_throttled "); found && count[0] != '0' {
					return true
				}
			}
			return false
		})
		require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		require.EqualError(t, cmd.Wait(), "exit status 143")
		require.Equal(t, "next\n", c.output(sh("echo next | cat", "--pids", "16", "--memory", "32m")...))
	})
}

// cgroupsOf returns the directories of the Session whose commands descend from pid.
func cgroupsOf(pid int) (directories []string) {
	names := map[string]bool{}
	for _, process := range procfs.Descendants(pid) {
		memberships, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", process.PID))
		for _, name := range strings.FieldsFunc(string(memberships), func(r rune) bool { return r == '/' || r == '\n' }) {
			names[name] = strings.HasPrefix(name, "a13n-envd-")
		}
	}
	_ = filepath.WalkDir("/sys/fs/cgroup", func(path string, _ fs.DirEntry, _ error) error {
		if names[filepath.Base(path)] {
			directories = append(directories, path)
		}
		return nil
	})
	return directories
}

func TestAKilledRunLeavesNothingAfterTheNext(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		flags := []string{"--payload", ".", "--write"}
		if !c.ordinary {
			flags = append(flags, "--pids", "64", "--memory", "256m")
		}
		c.start(c.cli(sh("echo; sleep 600", "--payload", ".")...))
		listMounts := func() []string { return strings.Split(c.read("/proc/self/mountinfo"), "\n") }
		living, mounts := c.list(c.temporary), listMounts()

		for _, withDaemon := range []bool{false, true} {
			nap := harness.NewNap()
			cmd := c.start(c.cli(sh(fmt.Sprintf("setsid %s & echo; %[1]s", nap), flags...)...))
			nap.Await(t, 2)
			family, cgroups := procfs.Descendants(cmd.Process.Pid), cgroupsOf(cmd.Process.Pid)
			require.Equal(t, c.ordinary, cgroups == nil)
			if withDaemon {
				require.NoError(t, cmd.Process.Signal(syscall.SIGSTOP)) // or it would tidy up
				require.Equal(t, cmd.Process.Pid, family[0].Parent)
				require.NoError(t, syscall.Kill(family[0].PID, syscall.SIGKILL))
			}
			require.NoError(t, cmd.Process.Kill())
			harness.Until(t, "its processes are gone", func() bool {
				for _, process := range family {
					// A process keeps its locks until its last thread has ended.
					if status := procfs.Status(fmt.Sprint("/proc/", process.PID)); len(status) > 0 && (status["State"] != "Z (zombie)" || status["Threads"] != "1") {
						return false
					}
				}
				return true
			})
			_ = cmd.Wait()
			require.Len(t, c.list(c.temporary), 2, "the payload is left")

			c.output("do", "--", "true")
			require.Equal(t, living, c.list(c.temporary), "a living run keeps its own")
			// This namespace has copies of the machine's mounts, and a container's go when that is removed.
			require.Subset(t, mounts, listMounts(), "no mount is left")
			for _, directory := range cgroups {
				// Another test's daemon may have got to it first, and still be removing it.
				harness.Until(t, directory+" is gone", func() bool { _, err := os.Stat(directory); return os.IsNotExist(err) })
			}
		}
	})
}
