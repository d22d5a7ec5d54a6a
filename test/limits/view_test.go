//go:build linux

package limits

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

// These tests are in this folder because its guests have older kernels, in which overlays differ.

// shown is a file system of the test's own. Unlike /tmp, a read-only root shows it.
const shown = "/srv"

// With the argument "reach", this binary prints those of its other arguments
// that are a socket with a listener, or a FIFO with a reader.
func init() {
	if len(os.Args) < 2 || os.Args[1] != "reach" {
		return
	}
	for _, path := range os.Args[2:] {
		var err error
		if strings.HasSuffix(path, "fifo") {
			_, err = unix.Open(path, unix.O_WRONLY|unix.O_NONBLOCK, 0)
		} else {
			_, err = net.Dial("unix", path)
		}
		if err == nil {
			fmt.Println(path)
		}
	}
	unix.Exit(0)
}

// A machine is a mount namespace that only one test and its daemons are in.
type machine struct {
	*testing.T
	ordinary bool
}

func onEachMachine(t *testing.T, test func(machine)) {
	for name, ordinary := range map[string]bool{"root": false, "ordinary": true} {
		t.Run(name, func(t *testing.T) {
			harness.NeedNamespaces(t)
			harness.Binary(t, "a13n-envd")
			runtime.LockOSThread() // never unlocked, so the namespace ends with the test
			require.NoError(t, unix.Unshare(unix.CLONE_NEWNS))
			require.NoError(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
			unix.Umask(0o022)
			m := machine{t, ordinary}
			m.mount("tmpfs", shown)
			test(m)
		})
	}
}

func (m machine) mount(kind, directory string) {
	require.NoError(m, unix.Mount(kind, m.mkdir(directory), kind, 0, map[string]string{"tmpfs": "mode=755"}[kind]))
}

// own gives path to the account that commands run as.
func (m machine) own(path string) string {
	account := harness.Unprivileged(m)
	require.NoError(m, os.Chown(path, account.UID, account.GID))
	return path
}

func (m machine) mkdir(path string) string {
	if _, err := os.Stat(path); err != nil {
		m.mkdir(filepath.Dir(path))
		require.NoError(m, os.Mkdir(path, 0o755))
		m.own(path)
	}
	return path
}

// save replaces a file by rename, as editors do.
func (m machine) save(path, content string) {
	m.mkdir(filepath.Dir(path))
	require.NoError(m, os.WriteFile(path+".new", []byte(content), 0o755))
	require.NoError(m, os.Rename(m.own(path+".new"), path))
}

// listen makes a socket and a FIFO in directory, both in use.
func (m machine) listen(directory string) {
	listener, err := net.Listen("unix", m.mkdir(directory)+"/socket")
	require.NoError(m, err)
	m.own(directory + "/socket")
	require.NoError(m, unix.Mkfifo(directory+"/fifo", 0o600))
	reader, err := os.OpenFile(m.own(directory+"/fifo"), os.O_RDONLY|unix.O_NONBLOCK, 0)
	require.NoError(m, err)
	m.Cleanup(func() { _, _ = listener.Close(), reader.Close() })
	m.save(directory+"/file", "text\n")
}

func (m machine) config(settings string, env ...string) harness.Config {
	return harness.Config{
		Ordinary: m.ordinary, Extensions: true, Carrier: harness.Stdio, JSON: settings,
		Env: append(env, "A13N_ENVD_DEFAULT_WORKING_DIRECTORY=/"),
	}
}

func (m machine) open(settings string, env ...string) *harness.Session {
	return harness.Open(m, m.config(settings, env...))
}

// refusal returns what a daemon says that must not start.
func (m machine) refusal(settings string) string {
	launch := harness.Prepare(m, m.config(settings))
	require.Error(m, launch.Cmd.Run())
	return launch.Log.String()
}

// exported returns the names in an archive of the Session's overlays.
func (m machine) exported(s *harness.Session) (names []string) {
	export, err := s.OverlayExport(s.Ctx, new(eipv1.OverlayExportParams))
	require.NoError(m, err)
	stream := s.ReadStream(s.Ctx, export.GetStream())
	defer stream.Close()
	for archive := tar.NewReader(stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return names
		}
		require.NoError(m, err)
		names = append(names, filepath.Clean(header.Name))
	}
}

const (
	readOnlyRoot = `{"confinement":{"read_only_root":true,%s}}`
	restricted   = `{"sandbox":{"mode":"restricted"},"confinement":{%s}}`
)

func TestOnlyAWritableMountGivesASocketOrFIFO(t *testing.T) {
	onEachMachine(t, func(m machine) {
		self, err := os.ReadFile("/proc/self/exe")
		require.NoError(m, err)
		m.save("/srv/bin/probe", string(self))
		m.mount("tmpfs", "/srv/project/disk")
		m.mount("proc", "/srv/project/proc") // which no overlay takes as a layer
		for _, directory := range []string{"", "/project", "/project/sub", "/project/disk", "/layered", "/given"} {
			m.listen(shown + directory)
		}
		m.save("/srv/project/bound/socket", "")
		require.NoError(m, unix.Mount("/srv/socket", "/srv/project/bound/socket", "", unix.MS_BIND, ""))

		const mounts = `"overlays":["/srv/layered"],"mounts":[{"source":"/srv/project","destination":"/ro","read_only":true},
			{"source":"/srv/given","destination":"/rw"},{"source":"/srv/socket","destination":"/named/socket"},
			{"source":"/srv/bin/probe","destination":"/probe","read_only":true}]`
		const directories = "/srv /srv/project /srv/project/sub /srv/project/disk /srv/given /srv/layered /ro /ro/sub /ro/disk /ro/bound /rw /named"
		const script = `/probe reach $(for d in ` + directories + `; do echo $d/socket $d/fifo; done)`
		require.Contains(m, m.open(fmt.Sprintf(readOnlyRoot, mounts)).Sh(m, script), "/ro/disk/socket\n/ro/disk/fifo\n/ro/bound/socket\n",
			"without the key, so that only it can be what stops them")

		for _, root := range []string{readOnlyRoot, restricted} {
			s := m.open(fmt.Sprintf(root, `"isolate_sockets":true,`+mounts))
			require.Equal(m, "/rw/socket\n/rw/fifo\n/named/socket\n", s.Sh(m, script))
			require.Equal(m, strings.Repeat("text\n", 4), s.Sh(m, `cat /ro/file /ro/sub/file /ro/disk/file /srv/layered/file &&
				! touch /ro/new && ! touch /ro/sub/new && ! touch /ro/file && ! touch /new && ! ls /ro/proc`))
			require.Equal(m, "own\n", s.Sh(m, `mkfifo /tmp/own; echo own >/tmp/own & cat /tmp/own`))
		}

		require.Contains(m, m.refusal(fmt.Sprintf(readOnlyRoot,
			`"isolate_sockets":true,"mounts":[{"source":"/srv/fifo","destination":"/f","read_only":true}]`)), "socket or FIFO")
		require.Contains(m, m.refusal(`{"confinement":{"isolate_sockets":true}}`), "writable root")
		_, err = harness.Start(m, m.config(fmt.Sprintf(readOnlyRoot,
			`"isolate_sockets":true,"mounts":[{"source":"/srv/project/proc","destination":"/p","read_only":true}]`))).
			OpenSession(harness.Context(m), client.SessionOptions{})
		require.ErrorContains(m, err, "cannot be an overlay's layer")
	})
}

func TestMasksHoldWhenFilesAreReplacedOutside(t *testing.T) {
	onEachMachine(t, func(m machine) {
		// The first has a mount in it, so without root it is no overlay's layer.
		m.mount("tmpfs", "/srv/mixed/deep")
		secrets := []string{".env", "deep/er/.env", "keys/id", ".git/config"}
		saveSecrets := func() {
			for _, project := range []string{"/srv/mixed/", "/srv/plain/"} {
				for _, name := range secrets {
					m.save(project+name, "hunter2")
				}
			}
		}
		saveSecrets()
		for _, directory := range []string{"/srv/mixed/deep/er", "/srv/plain/deep/er"} {
			require.NoError(m, errors.Join(os.Chmod(directory, 0o750), os.Chtimes(directory, time.Unix(1e9, 0), time.Unix(1e9, 0))))
		}
		places := []string{"/srv/mixed", "/srv/plain", "/ro", "/layered"}
		var masks []string
		for _, place := range places {
			masks = append(masks, fmt.Sprintf(`{"path":"%[1]s/.env"},{"path":"%[1]s/deep/er/.env"},{"path":"%[1]s/keys"},{"path":"%[1]s/keys/id"},
				{"path":"%[1]s/absent/.env"},{"path":"%[1]s/.git/config","content":"clean\n"}`, place))
		}
		settings := fmt.Sprintf(readOnlyRoot, `"masks":[`+strings.Join(masks, ",")+`],"overlays":["/layered"],"mounts":[
			{"source":"/srv/plain","destination":"/ro","read_only":true},{"source":"/srv/plain","destination":"/layered"}]`)
		s := m.open(settings)
		sessions := []*harness.Session{s}
		if !m.ordinary {
			sessions = append(sessions, m.open(settings, "A13N_ENVD_EXECUTION_UID=0", "A13N_ENVD_EXECUTION_GID=0"))
		}
		each := func(script string) string {
			return fmt.Sprintf("for d in %s; do cd $d; %s; done", strings.Join(places, " "), script)
		}
		account := harness.Unprivileged(m)
		require.Equal(m, strings.Repeat(fmt.Sprintf("750 %d 1000000000\n", account.UID), len(places)), s.Sh(m, each("stat -c '%a %u %Y' deep/er; ! ls absent")))
		for range 2 {
			for _, s := range sessions {
				require.Equal(m, strings.Repeat("clean\n", len(places)),
					s.Sh(m, each("for f in "+strings.Join(secrets[:3], " ")+"; do cat $f && echo read $d/$f; done; cat .git/config")))
			}
			saveSecrets()
		}

		s.Sh(m, "cd /layered; touch deep/er/made; chmod 644 .env; ! cat .env")
		require.Equal(m, []string{"layered", "layered/deep", "layered/deep/er", "layered/deep/er/made"}, m.exported(s))

		require.Contains(m, m.refusal(fmt.Sprintf(readOnlyRoot,
			`"masks":[{"path":"/rw/.env"}],"mounts":[{"source":"/srv/plain","destination":"/rw"}]`)), `/rw is writable`)
		require.Contains(m, m.refusal(`{"confinement":{"masks":[{"path":"/srv/plain/.env"}]}}`), `/ is writable`)
	})
}

func TestTheDaemonsFilesAndHiddenOnesStayHiddenUnderOverlays(t *testing.T) {
	onEachMachine(t, func(m machine) {
		m.save("/srv/data/hidden/key", "hunter2")
		m.save("/srv/data/state/key", "hunter2")
		m.save("/srv/data/log/audit", "")
		if !m.ordinary { // root keeps no log where commands could replace it
			require.NoError(m, errors.Join(os.Chown("/srv/data", 0, 0), os.Chown("/srv/data/log", 0, 0), os.Chown("/srv/data/log/audit", 0, 0)))
		}
		s := m.open(fmt.Sprintf(readOnlyRoot, `"isolate_sockets":true,"hidden":["/srv/data/hidden","/again/hidden"],
			"mounts":[{"source":"/srv/data","destination":"/again","read_only":true}]`),
			"A13N_ENVD_STATE_DIR=/srv/data/state", "A13N_ENVD_AUDIT_LOG=/srv/data/log/audit")
		require.Equal(m, "hidden log state\nhidden log state\n",
			s.Sh(m, "for d in /srv/data /again; do cd $d; echo *; cat hidden/key state/key log/audit; done; true"))
	})
}
