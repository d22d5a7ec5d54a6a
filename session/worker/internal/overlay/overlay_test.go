package overlay

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

const childVariable = "OVERLAY_TEST_ACCOUNT"

// A machine has a directory, work, over which each run mounts a fresh overlay.
type machine struct {
	*testing.T
	dir, work string
	// account is 0 when the namespace has no other.
	account int
	layers  []Layer
}

// newMachine runs the test again in namespaces of its own, and returns nil outside them.
func newMachine(t *testing.T) *machine {
	t.Helper()
	if account := os.Getenv(childVariable); account != "" {
		runtime.LockOSThread()
		m := &machine{T: t, dir: os.Getenv("TMPDIR")}
		_, err := fmt.Sscan(account, &m.account)
		require.NoError(t, err)
		require.NoError(t, unix.Mount("", m.dir, "tmpfs", 0, "mode=755"))
		m.work = m.dir + "/work"
		require.NoError(t, os.Mkdir(m.work, 0o755))
		require.NoError(t, os.Chown(m.work, m.account, 0))
		return m
	}
	account := 0
	if os.Geteuid() == 0 {
		account = 1000
	}
	dir, err := os.MkdirTemp("", "overlay") // t.TempDir's parent is closed to the account
	require.NoError(t, err)
	defer os.Remove(dir)
	child := exec.Command("/proc/self/exe", "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), fmt.Sprint(childVariable, "=", account), "TMPDIR="+dir)
	child.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: account + 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
	printed, err := child.CombinedOutput()
	if child.Process == nil || bytes.Contains(printed, []byte("--- SKIP")) {
		require.NotEqual(t, "true", os.Getenv("CI"), "%v %s", err, printed)
		t.Skipf("needs user namespaces, or root: %v %s", err, printed)
	}
	require.True(t, bytes.Contains(printed, []byte("--- PASS: "+t.Name())), "%s", printed)
	return nil
}

// nextRun drops the last run's changes and mounts.
func (m *machine) nextRun() {
	if m.layers != nil {
		require.NoError(m, unix.Unmount(m.work, unix.MNT_DETACH))
	}
	m.layers = nil
	m.mountOverlay(m.work)
}

func (m *machine) mountOverlay(path string) {
	stage, err := os.MkdirTemp(m.dir, "stage")
	require.NoError(m, err)
	require.NoError(m, errors.Join(os.Mkdir(stage+"/upper", 0o755), os.Mkdir(stage+"/work", 0o700), os.Chown(stage+"/upper", m.account, 0)))
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work,userxattr", path, stage)
	require.NoError(m, unix.Mount("overlay", path, "overlay", 0, options))
	upper, err := os.OpenFile(stage+"/upper", unix.O_PATH, 0)
	require.NoError(m, err)
	m.layers = append(m.layers, Layer{path, upper})
}

// unprivileged runs do with the account's rights and no more.
func (m *machine) unprivileged(do func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends here
		id := uintptr(m.account)
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, id, id, id); errno != 0 {
			result <- errno
		} else if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &new([2]unix.CapUserData)[0]); err != nil {
			result <- err
		} else {
			result <- do()
		}
	}()
	return <-result
}

func (m *machine) shell(uid int, script string) string {
	m.Helper()
	command := exec.Command("sh", "-ec", script)
	command.Dir = m.work
	command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(uid), NoSetGroups: true}}
	printed, err := command.CombinedOutput()
	require.NoError(m, err, "%s", printed)
	return string(printed)
}

func (m *machine) run(script string) { m.shell(m.account, script) }

func (m *machine) view() string {
	return m.shell(0, `find . -printf '%p %y %m %l\n' -type f -printf '%p %n %T@\n' | sort; grep -r '' . | sort`)
}

func (m *machine) export() []byte {
	m.Helper()
	var archive bytes.Buffer
	require.NoError(m, m.unprivileged(func() error { return Export(m.Context(), &archive, m.layers) }))
	return archive.Bytes()
}

func (m *machine) apply(archive []byte) error {
	return m.unprivileged(func() error { return Import(m.Context(), bytes.NewReader(archive), m.layers) })
}

func (m *machine) names(archive []byte) (names []string) {
	for r := tar.NewReader(bytes.NewReader(archive)); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return names
		}
		require.NoError(m, err)
		names = append(names, strings.TrimPrefix(header.Name, m.work[1:]))
	}
}

func (m *machine) archive(headers ...tar.Header) []byte {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, header := range headers {
		header.Name = m.dir[1:] + "/" + header.Name
		require.NoError(m, w.WriteHeader(&header))
	}
	require.NoError(m, w.Close())
	return archive.Bytes()
}

func TestChangesAccumulateOverRuns(t *testing.T) {
	m := newMachine(t)
	if m == nil {
		return
	}
	m.run(`mkdir -p tree/sub again/sub was-dir ro; for f in gone edited was-file tree/sub/f again/sub/f was-dir/f ro/f .wh.old; do echo old >$f; done
		ln -s tree was-link; chmod 555 ro`)
	original := m.view()
	var (
		archive []byte
		want    = original
	)
	for _, script := range []string{
		`rm -r gone tree again was-dir was-file was-link .wh.old; echo new >>edited; mkdir again was-file was-link; echo new >again/-f; echo new >was-dir`,
		`echo mine >.wh.edited; echo mine >.wh..wh..opq; mkdir .wh.d; ln edited second; ln -s /nowhere link; chmod 755 ro; rm ro/f; chmod 555 ro`,
		`mkdir -p shut/in; echo secret >shut/in/f; ln shut/in/f z; chmod 0 shut/in/f shut/in shut edited again`,
		`true`, `true`,
	} {
		m.nextRun()
		if archive != nil {
			require.NoError(t, m.apply(archive))
		}
		require.Equal(t, want, m.view())
		m.run(script)
		want, archive = m.view(), m.export()
		require.Equal(t, archive, m.export(), "an export changes nothing")
	}
	require.Subset(t, m.names(archive), []string{"/.wh.gone", "/.wh.tree", "/again/.wh..wh..opq", "/ro/.wh.f", "/shut/in/f"})
	require.NoError(t, unix.Unmount(m.work, unix.MNT_DETACH))
	require.Equal(t, original, m.view())
}

func TestTheOneDeletionThatHasNoMarkerIsRefused(t *testing.T) {
	m := newMachine(t)
	if m == nil {
		return
	}
	m.run(`touch .wh..opq`)
	m.nextRun()
	m.run(`rm .wh..opq`)
	require.ErrorContains(t, Export(t.Context(), io.Discard, m.layers), `/.wh..opq": an archive cannot record`)
}

func TestMountPointsAreNoChanges(t *testing.T) {
	m := newMachine(t)
	if m == nil {
		return
	}
	m.run(`mkdir inner; touch inner/old`)
	build := func() {
		m.nextRun()
		m.shell(0, `mkdir -p made/point; touch file`)
		require.NoError(t, unix.Mount("", m.work+"/made/point", "tmpfs", 0, ""))
		require.NoError(t, unix.Mount(os.DevNull, m.work+"/file", "", unix.MS_BIND, ""))
		m.mountOverlay(m.work + "/inner")
	}
	build()
	m.run(`touch new inner/new made/point/lost; rm inner/old`)
	archive := m.export()
	require.NotContains(t, string(archive), "point")
	build()
	require.NoError(t, m.apply(archive))
	require.Equal(t, "./inner/new\n./new\n", m.shell(0, `find . -type f ! -name file | sort`))
}

func TestWhatTheAccountDoesNotOwnBreaksNothing(t *testing.T) {
	m := newMachine(t)
	if m == nil {
		return
	} else if m.account == 0 {
		t.Skip("needs root")
	}
	m.shell(0, `mkdir -p home/me sticky; mkdir -m 700 private; chown 1000 home/me; chmod 1777 sticky
		echo old | tee home/shared >sticky/shared; chmod 666 */shared`)
	build := func() {
		m.nextRun()
		m.shell(0, `mkdir private/point; ln -s me home/link`)
	}
	build()
	m.run(`echo new | tee home/me/f home/shared sticky/shared`)
	archive := m.export()
	build()
	require.NoError(t, m.apply(archive))
	require.Equal(t, "new\nnew\nnew\n", m.shell(0, `cat home/me/f home/shared sticky/shared`))
	require.Equal(t, []string{"/", "/home/me/", "/home/me/f", "/home/shared", "/sticky/shared"}, m.names(m.export()))
}

func TestImportWritesOnlyInOverlays(t *testing.T) {
	m := newMachine(t)
	if m == nil {
		return
	}
	m.shell(0, fmt.Sprintf(`mkdir ../real; echo mine >../real/f; chown -R %d ../real`, m.account))
	m.run(`mkdir -p d/bound; touch file; ln -s ../real link`)
	m.nextRun()
	require.NoError(t, unix.Mount(m.dir+"/real", m.work+"/d/bound", "", unix.MS_BIND, ""))
	require.NoError(t, unix.Mount(m.dir+"/real/f", m.work+"/file", "", unix.MS_BIND, ""))
	original := func() string { return m.shell(0, `find ../real -printf '%p %m %n %s %C@\n'`) }
	before := original()

	hardLink := func(to string) tar.Header {
		return tar.Header{Name: "work/h", Typeflag: tar.TypeLink, Linkname: m.dir[1:] + to}
	}
	for _, c := range []struct {
		entry   tar.Header
		failure string
	}{
		{tar.Header{Name: "real/f"}, `/real/f": it lies outside every overlay`},
		{tar.Header{Name: "workshop"}, "outside every overlay"},
		{tar.Header{Name: ".wh.work"}, "outside every overlay"},
		{tar.Header{Name: "work/../real/f"}, `".."`},
		{tar.Header{Name: "work/.wh..."}, "names no entry"},
		{tar.Header{Name: "work/link/f"}, "is a file or a link"},
		{tar.Header{Name: "work/link/.wh.f"}, "is a file or a link"},
		{tar.Header{Name: "work/d/bound/f"}, "another mount"},
		{tar.Header{Name: "work/d/bound/"}, "another mount"},
		{tar.Header{Name: "work/d/bound/.wh..wh..opq"}, "another mount"},
		{tar.Header{Name: "work/.wh.d"}, "another mount"},
		{tar.Header{Name: "work/file"}, "busy"},
		{hardLink("/real/f"), "outside its overlay"},
		{hardLink("/work/file"), "cross-device"},
	} {
		require.ErrorContains(t, m.apply(m.archive(c.entry)), c.failure, c.entry.Name)
	}
	require.ErrorContains(t, m.apply(m.archive(tar.Header{Name: "work/n/f"}, tar.Header{Name: "work/n/.wh..wh..opq"})), "comes after")
	require.NoError(t, m.apply(m.archive(tar.Header{Name: "work/.wh..wh..opq"})))

	require.NoError(t, unix.Mount(m.dir+"/real", m.work, "", unix.MS_BIND, ""))
	require.ErrorContains(t, m.apply(m.archive(tar.Header{Name: "work/f"})), "covered by another mount")
	require.Equal(t, before, original())
}
