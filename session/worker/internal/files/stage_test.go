package files

import (
	"context"
	"os"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func (f *fixture) duplicate(file *os.File) *os.File {
	descriptor, err := unix.FcntlInt(file.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	require.NoError(f.t, err)
	return os.NewFile(uintptr(descriptor), "duplicate")
}

// upload stages content as the daemon does, through a duplicate.
func (f *fixture) upload(name string, mode eipv1.WriteMode_Enum, content string) *Stage {
	stage, err := f.OpenStage(f.t.Context(), &eipv1.FileOpenWriterParams{Path: f.path(name), Mode: mode})
	require.NoError(f.t, err)
	file := f.duplicate(stage.File())
	_, err = file.WriteString(content)
	require.NoError(f.t, err)
	require.NoError(f.t, file.Close())
	return stage
}

func TestStageIsPrivateUntilCommitted(t *testing.T) {
	withEachStage(t, func(t *testing.T, f *fixture) {
		f.dropRoot()
		f.put("f", "\xff\x00", 0o640)
		stage := f.upload("f", appending, "\xfe")
		require.EqualValues(t, 2, stage.ExistingBytes())
		require.Equal(t, "\xff\x00", f.text("f"))
		require.Equal(t, f.namedStages, len(f.stageFiles()) > 0)
		staged, err := stage.File().Stat()
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), staged.Mode())

		info, err := stage.Commit(t.Context())
		require.NoError(t, err)
		require.EqualValues(t, 3, info.GetSizeBytes())
		require.NoError(t, stage.Discard())
		require.Equal(t, "\xff\x00\xfe", f.text("f"))
	})
}

func TestDiscardedOrCancelledStagePublishesNothing(t *testing.T) {
	withEachStage(t, func(t *testing.T, f *fixture) {
		stage := f.upload("f", create, "new")
		require.NoError(t, stage.Discard())
		require.NoError(t, stage.Discard())
		_, err := stage.Commit(t.Context())
		requireFails(t, err, eipv1.ErrorType_INVALID_HANDLE, "already ended")

		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		_, err = f.upload("f", create, "new").Commit(ctx)
		require.ErrorIs(t, err, context.Canceled)
		require.NoFileExists(t, f.path("f"))
	})
}

func TestCommitTestsTheModeAgain(t *testing.T) {
	withEachStage(t, func(t *testing.T, f *fixture) {
		creating, upserting := f.upload("f", create, "created"), f.upload("f", upsert, "upserted")
		f.put("f", "appeared", 0o600)
		_, err := creating.Commit(t.Context())
		requireFails(t, err, eipv1.ErrorType_CONFLICT, "exists")
		require.Equal(t, "appeared", f.text("f"))
		_, err = upserting.Commit(t.Context())
		require.NoError(t, err)
		require.Equal(t, os.FileMode(0o600), f.perm("f"))

		stages := []*Stage{f.upload("f", replace, "x"), f.upload("f", appending, "x")}
		require.NoError(t, os.Remove(f.path("f")))
		for _, stage := range stages {
			_, err = stage.Commit(t.Context())
			requireFails(t, err, eipv1.ErrorType_CONFLICT, "was removed")
		}
	})
}

func TestAppendKeepsWhatACommandWroteMeanwhile(t *testing.T) {
	withEachStage(t, func(t *testing.T, f *fixture) {
		f.put("log", "one\n", 0o644)
		stage := f.upload("log", appending, "three\n")
		f.put("log", "one\ntwo\n", 0o644)
		_, err := stage.Commit(t.Context())
		require.NoError(t, err)
		require.Equal(t, "one\ntwo\nthree\n", f.text("log"))
	})
}

func TestCommitWaitsForCopiesOfTheWriter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t)
		stage := f.upload("f", create, "new")
		held := f.duplicate(stage.File())
		done := make(chan error, 1)
		go func() {
			_, err := stage.Commit(t.Context())
			done <- err
		}()
		synctest.Wait()
		require.NoFileExists(t, f.path("f"))
		require.NoError(t, held.Close())
		require.NoError(t, <-done)
		require.Equal(t, "new", f.text("f"))
	})
}
