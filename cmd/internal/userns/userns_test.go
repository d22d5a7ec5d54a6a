//go:build linux

package userns_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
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

	"a13n-sandbox/cmd/internal/userns"
	"a13n-sandbox/cmd/internal/userns/usernstest"
)

const parentVariable = "SANDBOX_TEST_PARENT"

func TestMain(m *testing.M) {
	userns.Dispatch()
	if os.Getenv(parentVariable) != "" {
		mapping, err := userns.Find()
		if err == nil {
			_, err = linger.Run(context.Background(), mapping, "", userns.Options{Stdout: os.Stdout})
		}
		panic(err)
	}
	m.Run()
}

// plant makes a tree that its maker cannot remove from outside, and returns the status of its own process.
var plant = userns.Register("plant", func(owners []int, files []*os.File) (string, error) {
	err := os.Mkdir("tree", 0o700)
	for _, owner := range owners {
		name := fmt.Sprint("tree/", owner)
		err = errors.Join(err, os.MkdirAll(name+"/below", 0o700), os.Chown(name, owner, owner), os.Chmod(name, 0))
	}
	_, copyErr := io.Copy(os.Stdout, io.MultiReader(os.Stdin, files[0]))
	status, statusErr := os.ReadFile("/proc/thread-self/status")
	return string(status), errors.Join(err, copyErr, statusErr)
})

func TestAJobIsRootOfItsNamespaceAlone(t *testing.T) {
	usernstest.EachMapping(t, func(t *testing.T, m userns.Mapping) {
		directory, owners := usernstest.Directory(t, m), []int{0}
		if m.Kind != userns.Single {
			owners = append(owners, 999, userns.UserID, 1001, 65534)
		}
		file, writer, err := os.Pipe()
		require.NoError(t, err)
		defer file.Close()
		_, err = writer.WriteString("file")
		require.NoError(t, errors.Join(err, writer.Close()))
		var output bytes.Buffer
		status, err := plant.Run(t.Context(), m, owners,
			userns.Options{Dir: directory, Stdin: strings.NewReader("input "), Stdout: &output, Files: []*os.File{file}})
		require.NoError(t, err)
		require.Equal(t, "input file", output.String())
		require.Contains(t, status, "Uid:\t0\t0\t0\t0\nGid:\t0\t0\t0\t0\n")
		require.Contains(t, status, "CapInh:\t0000000000000000")
		require.Contains(t, status, "CapAmb:\t0000000000000000")

		tree := filepath.Join(directory, "tree")
		info, err := os.Stat(tree)
		require.NoError(t, err)
		owner := info.Sys().(*syscall.Stat_t).Uid
		require.NotZero(t, owner)
		require.Equal(t, m.Kind == userns.Single, int(owner) == os.Geteuid())
		user, _ := m.UIDs.Outside(userns.UserID)
		require.Equal(t, m.Kind == userns.Range, int(user) == os.Geteuid())

		require.NoError(t, m.RemoveAll(t.Context(), tree))
		require.NoDirExists(t, tree)
		require.NoError(t, m.RemoveAll(t.Context(), tree))
	})
}

var fail = userns.Register("fail", func(crash bool, _ []*os.File) (int, error) {
	if crash {
		panic("on purpose")
	}
	return 0, os.Remove("absent")
})

func TestAJobsFailureComesBack(t *testing.T) {
	usernstest.With(t, userns.Single, func(t *testing.T, m userns.Mapping) {
		_, err := fail.Run(t.Context(), m, false, userns.Options{Dir: t.TempDir()})
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.ErrorContains(t, err, "remove absent")
		_, err = fail.Run(t.Context(), m, true, userns.Options{})
		require.ErrorContains(t, err, "on purpose")
	})
}

func TestARunnerOutlastsAJobThatFails(t *testing.T) {
	usernstest.With(t, userns.Single, func(t *testing.T, m userns.Mapping) {
		directory := t.TempDir()
		require.NoError(t, os.Mkdir(filepath.Join(directory, "tree"), 0o700))
		runner, err := m.StartRunner(t.Context(), userns.Options{Dir: directory})
		require.NoError(t, err)
		_, err = fail.RunIn(runner, false)
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.NoError(t, runner.RemoveAll("tree"))
		require.NoDirExists(t, filepath.Join(directory, "tree"))
		require.NoError(t, runner.Close())
		require.ErrorContains(t, runner.RemoveAll("tree"), "no answer")
	})
}

var linger = userns.Register("linger", func(string, []*os.File) (int, error) {
	fmt.Print("!")
	time.Sleep(2 * time.Minute)
	fmt.Print("outlived its parent")
	return 0, nil
})

func TestAJobEndsWithItsParentOrItsContext(t *testing.T) {
	usernstest.EachMapping(t, func(t *testing.T, m userns.Mapping) {
		parent := exec.Command("/proc/self/exe")
		parent.Env = append(os.Environ(), parentVariable+"=1")
		output, err := parent.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, parent.Start())
		_, err = output.Read(make([]byte, 1))
		require.NoError(t, errors.Join(err, parent.Process.Kill()))
		rest, err := io.ReadAll(output)
		require.NoError(t, err)
		require.Empty(t, string(rest))
		require.Error(t, parent.Wait())

		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		_, err = linger.Run(ctx, m, "", userns.Options{Stdout: cancelOnWrite(cancel)})
		require.ErrorIs(t, err, context.Canceled)
	})
}

type cancelOnWrite func()

func (c cancelOnWrite) Write(p []byte) (int, error) {
	c()
	return len(p), nil
}

func TestWithoutTheMapProgramsThereIsOneID(t *testing.T) {
	usernstest.With(t, userns.Range, func(t *testing.T, ranged userns.Mapping) {
		t.Setenv("PATH", t.TempDir())
		m, err := userns.Find()
		require.NoError(t, err)
		require.Equal(t, userns.Single, m.Kind)
		require.Contains(t, m.WhySingle, "uidmap package")
		require.NotEqual(t, ranged.Key(), m.Key())
	})
}
