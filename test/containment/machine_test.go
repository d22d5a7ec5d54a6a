//go:build linux

package containment

import (
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/test/internal/harness"
)

func needProgram(t *testing.T, name string) {
	if _, err := exec.LookPath(name); err != nil {
		harness.Lacks(t, name)
	}
}

// withSSHSettings gives the test's thread, and what that starts, an /etc/ssh of root's own.
func withSSHSettings(t *testing.T) {
	needProgram(t, "ssh")
	harness.NeedRoot(t)
	runtime.LockOSThread() // never unlocked, so the namespace ends with the test
	require.NoError(t, unix.Unshare(unix.CLONE_NEWNS))
	require.NoError(t, unix.Mount("tmpfs", "/etc/ssh", "tmpfs", 0, "mode=0755"))
	require.NoError(t, os.Mkdir("/etc/ssh/ssh_config.d", 0o755))
	for name, content := range map[string]string{
		"ssh_config":                "Include /etc/ssh/ssh_config.d/*.conf\n",
		"ssh_config.d/company.conf": "Port 2201\nInclude ssh_config.d/nested\n",
		"ssh_config.d/nested":       "User builder\n",
		"ssh_host_ed25519_key":      secret,
	} {
		require.NoError(t, os.WriteFile("/etc/ssh/"+name, []byte(content), 0o644))
	}
	require.NoError(t, os.WriteFile("/etc/ssh/ssh_config.d/private", []byte(secret), 0o600))
}

const askSSH = "ssh -G ok.test | grep -E '^(user|port) '"

func TestSSHTakesRootsSettings(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		withSSHSettings(t)
		// Not nobody, to whom root's files would show as its own.
		c.account = harness.Account{UID: 1, GID: 1}
		require.NoError(t, os.Chown(c.temporary, c.account.UID, c.account.GID))
		require.Equal(t, "user builder\nport 2201\n", c.output(sh(askSSH)...))
	})
}

func TestARestrictedSessionHasTheSettingsOfProgramsAndNoSecret(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		needProgram(t, "java")
		withSSHSettings(t)
		config := harness.Config{
			Ordinary: c.ordinary, Carrier: harness.Stdio, JSON: `{"sandbox":{"mode":"restricted"},"confinement":{"isolate_sockets":true}}`,
			Env: []string{"A13N_ENVD_DEFAULT_WORKING_DIRECTORY=/tmp/home"},
		}
		if !c.ordinary {
			config.Env = append(config.Env, "A13N_ENVD_EXECUTION_UID=0", "A13N_ENVD_EXECUTION_GID=0")
		}
		s := harness.Open(t, config)
		require.Equal(t, "user builder\nport 2201\n", s.Sh(t, askSSH))
		require.Empty(t, s.Sh(t, "grep -rs "+secret+" /etc; ls -d /etc/shadow /etc/ssl/private /etc/pip.conf /etc/environment; true"))
		// It loads java.security, which Debian keeps in /etc.
		require.Contains(t, s.Sh(t, "java -Djava.security.debug=properties sun.security.tools.keytool.Main -showinfo -tls 2>&1"), "TLSv1.3")
	})
}

func TestJavaAndLscpuSeeTheLimits(t *testing.T) {
	t.Parallel()
	needProgram(t, "java")
	c := newCaller(t, false)
	seen := c.output(sh("lscpu >/dev/null && java -XshowSettings:system -XX:+PrintFlagsFinal -version 2>&1", "--memory", "512m", "--cpus", "1")...)
	require.Regexp(t, `\bMaxHeapSize += 134217728\b`, seen)
}

func TestWriteChangesOwnFilesOfAnotherGroup(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		harness.NeedRoot(t)
		const team = 4178
		for _, path := range []string{c.write("shared/deep/log", "1\n"), c.write("shared/kept", ""), c.write("shared/.env", secret), c.path("shared")} {
			require.NoError(t, os.Chown(path, c.account.UID, team))
		}
		require.Equal(t, "1\n2\n", c.output(sh("cd shared && echo 2 >>deep/log && touch new && cat deep/log && ! cat .env", "--export-tar", "s.tar")...))
		require.Equal(t, "1\n2\n", c.output(sh("cat shared/deep/log shared/new", "--import-tar", "s.tar")...))
		require.NotContains(t, c.read("s.tar"), "kept")
		require.Equal(t, "1\n", c.read("shared/deep/log"))
	})
}

func TestAFiltersOutputArrivesUnderEachAccount(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		for _, command := range [][]string{{"do"}, {"exec", "--local"}} {
			require.Equal(t, "hi\n", c.output(append(command, "--", "bash", "-c", `exec > >(sleep 0.1; cat); echo hi`)...), command)
		}
	})
}
