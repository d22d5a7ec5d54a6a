//go:build linux

package ways

import (
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/users"
)

// sh runs a script outside the sandbox, in which $BOX is its host.
func (v *visitor) sh(script string) string {
	v.t.Helper()
	cmd := v.Command()
	cmd.Path, cmd.Args, cmd.Env = "/bin/sh", []string{"sh", "-ec", script, v.CLI}, append(cmd.Env, "BOX="+v.box+".a13n")
	output, err := cmd.CombinedOutput()
	require.NoError(v.t, err, "%s\n%s", script, output)
	return string(output)
}

func TestOpenSSHAndRsync(t *testing.T) {
	onEachDriver(t, func(t *testing.T, v *visitor) {
		v.Offer("ssh", "scp", "sftp", "ssh-agent", "ssh-add", "ssh-keygen", "rsync", "cmp", "diff", "stat", "touch", "ln", "readlink")
		v.WriteFile("project/file", "", 0o644)
		v.create("--copy", "project")
		v.WriteFile("config", v.Run("ssh-config", v.box), 0o600)
		large := make([]byte, 9<<20+1)
		_, _ = rand.Read(large)
		v.WriteFile("tree/large", string(large), 0o600)
		v.WriteFile("tree/deep/it's a tool", "#!/bin/sh\n", 0o755)
		v.WriteFile("tree/empty", "", 0o444)

		checkCommands(t, v)
		checkSCP(t, v)
		checkSFTP(t, v)
		checkRsync(v)
		checkForwards(t, v)
		checkAgent(t, v)
	})
}

func checkCommands(t *testing.T, v *visitor) {
	require.Equal(t, "in\n7\n", v.sh(`echo in | ssh -F config $BOX 'cat; echo aside >&2; exit 7' 2>stderr || echo $?`))
	said, err := os.ReadFile(filepath.Join(v.Home, "stderr"))
	require.NoError(t, err)
	require.Equal(t, "aside\n", string(said))
	require.Contains(t, v.sh(`TERM=vt220 ssh -F config -tt $BOX 'test -t 0 && echo "$TERM"'`), "vt220\r\n")
	require.Equal(t, "/workspace\n", v.sh(`echo pwd | ssh -F config -T $BOX`))
	require.Equal(t, "C.UTF-8,\n", v.sh(`LANG=C.UTF-8 TOKEN=mine ssh -F config -o SendEnv=* $BOX 'echo "$LANG,$TOKEN"'`))
	for _, account := range [][]string{{"--user", "root", "--"}, {"--", "-T", "-l", "root"}, {"--", "-To", "User=root"}} {
		if asRoot := slices.Concat([]string{"ssh", v.box}, account, []string{"id", "-u"}); slices.Contains(v.flags, "host") {
			require.Contains(t, v.Fail(asRoot...), "no account but your own")
		} else {
			require.Equal(t, "0\n", v.Run(asRoot...))
		}
	}
	v.Run("ssh", v.box, "--", "touch", "/workspace/made")
	require.Contains(t, v.Run("log", v.box), "ssh: touch /workspace/made")
}

func checkSCP(t *testing.T, v *visitor) {
	v.sh(`touch -d @1000000000 tree/large; scp -F config -rp tree $BOX:/workspace/; scp -F config -rp $BOX:/workspace/tree back; diff -r tree back`)
	require.Equal(t, "600 1000000000\n", v.sh(`stat -c '%a %Y' back/large`))
	require.Equal(t, "755\n444\n", v.Sh(v.box, `stat -c %a /workspace/tree/deep/* /workspace/tree/empty`))
	v.Sh(v.box, "ln -s tree/large /workspace/link")
	v.sh(`echo short >short; scp -F config short $BOX:/workspace/link; scp -F config short $BOX:`)
	require.Equal(t, "short\nshort\n600\n", v.Sh(v.box, "cat /workspace/tree/large ~/short; stat -c %a /workspace/tree/large"))
	// The limit stands for a full temporary directory.
	v.sh(`ulimit -f 4096; ! scp -F config tree/large $BOX:short`)
	require.Equal(t, "6\n", v.Sh(v.box, "stat -c %s ~/short"), "a transfer that fails leaves the old contents")
	require.Contains(t, v.sh(`! scp -F config $BOX:missing .`), "No such file")
	require.Contains(t, v.sh(`! scp -F config short $BOX:/proc/sys/`), "/proc/sys/short")
}

func checkSFTP(t *testing.T, v *visitor) {
	v.WriteFile("batch", "cd /workspace\nmkdir d\nput config d/a\nrename d/a d/b\nchmod 640 d/b\nln -s b d/c\nput config d/gone\nrm d/gone\nmkdir d/e\nrmdir d/e\nls -l d\n", 0o644)
	require.Regexp(t, `-rw-r----- .* b\nlrwxrwxrwx .* c\n$`, v.sh(`sftp -F config -b batch $BOX`))
	require.Equal(t, "b\n", v.Sh(v.box, "readlink /workspace/d/c"))
}

func checkRsync(v *visitor) {
	v.bring("rsync")
	v.sh(`copy() { rsync -a -e 'ssh -F config' --rsync-path 'LD_LIBRARY_PATH=/workspace/tools /workspace/tools/rsync' "$@"; }
				copy tree/ $BOX:/workspace/synced/; copy $BOX:/workspace/synced/ synced/; diff -r tree synced`)
}

func checkForwards(t *testing.T, v *visitor) {
	v.serve("inside")
	socket := filepath.Join(v.Home, "socket")
	ssh := v.Command("ssh", v.box, "--", "-N", "-L", socket+":localhost:3000")
	require.NoError(t, ssh.Start())
	defer func() { _, _ = ssh.Process.Kill(), ssh.Wait() }()
	var conn net.Conn
	require.Eventually(t, func() bool { conn, _ = net.Dial("unix", socket); return conn != nil }, time.Minute, 10*time.Millisecond)
	defer conn.Close()
	_, err := fmt.Fprint(conn, "GET / HTTP/1.0\r\n\r\n")
	require.NoError(t, err)
	answer, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.True(t, strings.HasSuffix(string(answer), "\r\n\r\ninside"), "%q", answer)

	outside, err := net.Listen("tcp", "127.0.0.2:0")
	require.NoError(t, err)
	defer outside.Close()
	require.Contains(t, v.sh(`! ssh -F config -o LogLevel=INFO -W `+outside.Addr().String()+` $BOX`), "open failed")
	require.Contains(t, v.sh(`! ssh -F config -o ExitOnForwardFailure=yes -N -R 4000:localhost:4000 $BOX`), "--host-port")
}

func checkAgent(t *testing.T, v *visitor) {
	v.bring("ssh-add")
	v.sh(`ssh-keygen -q -t ed25519 -N '' -C mine -f key`)
	list := `LD_LIBRARY_PATH=/workspace/tools /workspace/tools/ssh-add -l`
	withAgent := func(command string) string {
		v.WriteFile("script", "ssh-add -q key; "+command+" "+list+" 2>&1; true", 0o644)
		return v.sh(`CLI=$0 ssh-agent /bin/sh script`)
	}
	require.Contains(t, withAgent(`ssh -F config -A $BOX`), "Could not open a connection")
	require.Contains(t, withAgent(`"$CLI" ssh --forward-agent `+v.box+` --`), "mine (ED25519)")
}

func TestANameStaysTextInTheProxyCommand(t *testing.T) {
	t.Parallel()
	v := &visitor{User: users.New(t, users.Single), t: t}
	v.Offer("ssh")
	const name = `it's $(true >ran) 100%h "a"`
	v.Run("create", name, "--image", "host", "--network", "none")
	require.Equal(t, "in\n", v.Run("ssh", name, "--", "echo", "in"))
	v.WriteFile("config", v.Run("ssh-config", name), 0o600)
	require.Equal(t, "in\n", v.sh(`read -r _ host <config; ssh -F config "$host" echo in`))
	require.NoFileExists(t, filepath.Join(v.Home, "ran"))
}
