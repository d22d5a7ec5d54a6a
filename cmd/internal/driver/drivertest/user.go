package drivertest

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
)

// patience only turns a hang into a failure.
const patience = 3 * time.Minute

// absent is the state of a name that no sandbox has.
const absent = "absent"

// marks are the files that tell one state from another. A driver may keep the workspace apart from the rest.
func marks() []string { return []string{"/workspace/mark", otherMark()} }

// otherMarkVariable moves the second mark, for a driver that saves only the workspace. Child processes inherit it.
const otherMarkVariable = "SANDBOX_TEST_MARK"

func otherMark() string { return cmp.Or(os.Getenv(otherMarkVariable), "/etc/mark") }

// A user is one case's view of the Subject.
type user struct {
	t       *testing.T
	subject Subject
	manager *sandbox.Manager
	// image is BusyBox.
	image string
	// name and twin are free when the case starts, even on an engine that others use.
	name, twin string
	// killsChanges says that the helpers of a killed change may still be on their way out when the case ends.
	killsChanges bool
}

// run runs a case, deletes its sandboxes, and fails it if anything is left.
func (u user) run(name string, test func(user)) {
	u.t.Run(name, func(t *testing.T) {
		word := sandbox.RandomWord()
		u.t, u.name, u.twin = t, `-it's "my" $(box) `+word, "twin, é "+word
		defer u.deleteAll()
		test(u)
	})
}

func (u user) deleteAll() {
	for _, name := range []string{u.name, u.twin} {
		s, err := u.manager.Lookup(u.t.Context(), name)
		if err == nil {
			err = s.Delete(u.t.Context())
		}
		if !errors.Is(err, sandbox.ErrNotFound) {
			assert.NoError(u.t, err)
		}
	}
	require.Empty(u.t, u.listed()) // which sweeps too
	if u.killsChanges {
		u.awaitNoneRunning()
	}
	assert.Empty(u.t, u.subject.Running(u.t), "still running")
	assert.Empty(u.t, u.subject.Stored(u.t), "still stored")
	locks, _ := os.ReadDir(lockDirectory())
	assert.Empty(u.t, locks)
}

// listed returns the case's own sandboxes.
func (u user) listed() []*sandbox.Sandbox {
	u.t.Helper()
	all, err := u.manager.List(u.t.Context())
	require.NoError(u.t, err)
	return slices.DeleteFunc(all, func(s *sandbox.Sandbox) bool { return s.Name != u.name && s.Name != u.twin })
}

func (u user) find(name string) *sandbox.Sandbox {
	u.t.Helper()
	s, err := u.manager.Find(u.t.Context(), name)
	require.NoError(u.t, err)
	return s
}

func offline(image string) sandbox.Spec {
	return sandbox.Spec{Image: image, Network: sandbox.NetworkNone}
}

func create(ctx context.Context, m *sandbox.Manager, name string, spec sandbox.Spec, furnish sandbox.Furnish) (*sandbox.Sandbox, error) {
	plan, err := m.Plan(ctx, spec, nil)
	if err != nil {
		return nil, err
	}
	return m.Create(ctx, name, plan, furnish)
}

func (u user) create(spec sandbox.Spec, furnish sandbox.Furnish) *sandbox.Sandbox {
	u.t.Helper()
	s, err := create(u.t.Context(), u.manager, u.name, spec, furnish)
	require.NoError(u.t, err)
	return s
}

// worked is the state of what createWorked returns.
const worked = "later later [saved]"

// createWorked returns a sandbox that has been changed since its one checkpoint.
func (u user) createWorked() *sandbox.Sandbox {
	u.t.Helper()
	s := u.create(offline(u.image), marking("saved"))
	u.checkpoint(s, "saved")
	u.mark(s, "later")
	return s
}

func (u user) checkpoint(s *sandbox.Sandbox, tag string) string {
	u.t.Helper()
	made, err := s.Checkpoint(u.t.Context(), tag, 0)
	require.NoError(u.t, err)
	return made.Tag
}

// marking writes word to each of the marks, with a step after each.
func marking(word string) sandbox.Furnish {
	return func(ctx context.Context, session *client.Session) error {
		for _, mark := range marks() {
			if _, err := output(ctx, session, "/bin/sh", "-c", `echo -n "$0 " >"$1"`, word, mark); err != nil {
				return err
			}
			sandbox.Step(ctx, "wrote "+mark)
		}
		return nil
	}
}

func (u user) mark(s *sandbox.Sandbox, word string) {
	u.t.Helper()
	connection := u.connect(s, sandbox.Use{Commands: true})
	defer connection.Close()
	require.NoError(u.t, marking(word)(u.t.Context(), connection.Session))
}

// state tells what is in a sandbox's marks, and the tags of its checkpoints.
func (u user) state(name string) string {
	u.t.Helper()
	s, err := u.manager.Find(u.t.Context(), name)
	if errors.Is(err, sandbox.ErrNotFound) {
		return absent
	}
	require.NoError(u.t, err)
	checkpoints, err := s.Checkpoints(u.t.Context())
	require.NoError(u.t, err)
	return fmt.Sprint(u.sh(s, "cat "+strings.Join(marks(), " ")+" || true"), sandbox.Tags(checkpoints))
}

// connect returns a connection that the caller closes.
func (u user) connect(s *sandbox.Sandbox, use sandbox.Use) *sandbox.Connection {
	u.t.Helper()
	ctx, cancel := context.WithTimeout(u.t.Context(), patience)
	defer cancel()
	connection, err := s.Connect(ctx, use)
	require.NoError(u.t, err)
	return connection
}

func (u user) exec(s *sandbox.Sandbox, argv ...string) string {
	u.t.Helper()
	connection := u.connect(s, sandbox.Use{Commands: true})
	defer connection.Close()
	printed, err := output(u.t.Context(), connection.Session, argv...)
	require.NoError(u.t, err)
	return printed
}

func (u user) sh(s *sandbox.Sandbox, script string) string {
	u.t.Helper()
	return u.exec(s, "/bin/sh", "-ec", script)
}

// output returns the stdout of a command, and an error unless it succeeds.
func output(ctx context.Context, session *client.Session, argv ...string) (string, error) {
	var stdout, stderr strings.Builder
	request := client.Argv(argv[0], argv[1:]...)
	request.KeepBackground = true
	info, err := session.Run(ctx, request, client.Streams{Stdout: &stdout, Stderr: &stderr})
	if status := info.GetStatus(); err == nil && (status.ExitCode == nil || status.GetExitCode() != 0) {
		err = fmt.Errorf("%q: %v: %s%s", argv, status, &stdout, &stderr)
	}
	return stdout.String(), err
}

// exported returns the content of each regular file, by its absolute path.
func (u user) exported(s *sandbox.Sandbox) map[string]string {
	u.t.Helper()
	var stream bytes.Buffer
	require.NoError(u.t, s.Export(u.t.Context(), &stream))
	files := map[string]string{}
	for archive := tar.NewReader(&stream); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		require.NoError(u.t, err)
		if header.Typeflag == tar.TypeReg {
			content, err := io.ReadAll(archive)
			require.NoError(u.t, err)
			files[path.Join("/", header.Name)] = string(content)
		}
	}
}

func (u user) await(what string, happened <-chan struct{}) {
	u.t.Helper()
	select {
	case <-happened:
	case <-time.After(patience):
		require.FailNow(u.t, "gave up waiting until "+what)
	}
}

func (u user) awaitNoneRunning() {
	u.t.Helper()
	for deadline := time.Now().Add(patience); len(u.subject.Running(u.t)) > 0; time.Sleep(20 * time.Millisecond) {
		require.True(u.t, time.Now().Before(deadline), "a sandbox is still running")
	}
}
