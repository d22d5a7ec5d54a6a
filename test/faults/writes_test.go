//go:build linux

package faults

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

// The two contents that a file may have. The later one starts with the earlier, so that an append can make it.
var (
	oldText  = strings.Repeat("an old line\n", 20_000) + "the last\n"
	addition = strings.Repeat("a new line\n", 30_000)
	newText  = oldText + addition
)

// A write is one way to give a file newText.
type write struct {
	name string
	// creates means that the file does not exist before. Otherwise it has oldText.
	creates bool
	// do may read source, which has newText.
	do func(s *harness.Session, path, source string) error
}

var writes = []write{
	{"create", true, writeText(eipv1.WriteMode_CREATE, newText)},
	{"replace", false, writeText(eipv1.WriteMode_REPLACE, newText)},
	{"append", false, writeText(eipv1.WriteMode_APPEND, addition)},
	{"upload-new", true, upload(eipv1.WriteMode_CREATE, newText)},
	{"upload-over", false, upload(eipv1.WriteMode_UPSERT, newText)},
	{"upload-append", false, upload(eipv1.WriteMode_APPEND, addition)},
	{"patch", false, patch},
	{"copy", false, copyOver},
	{"archive-new", true, copyIn},
	{"archive-over", false, copyIn},
}

func writeText(mode eipv1.WriteMode_Enum, text string) func(*harness.Session, string, string) error {
	return func(s *harness.Session, path, _ string) error {
		_, err := s.FileWriteText(s.Ctx, &eipv1.FileWriteTextParams{Path: path, Mode: mode, Text: text})
		return err
	}
}

func upload(mode eipv1.WriteMode_Enum, text string) func(*harness.Session, string, string) error {
	return func(s *harness.Session, path, _ string) error {
		_, err := s.Upload(s.Ctx, strings.NewReader(text), &eipv1.FileOpenWriterParams{Path: path, Mode: mode})
		return err
	}
}

func patch(s *harness.Session, path, _ string) error {
	diff := "@@ -20001 +20001,30001 @@\n the last\n" + strings.Repeat("+a new line\n", 30_000)
	_, err := s.FilePatchText(s.Ctx, &eipv1.FilePatchTextParams{Path: path, Patch: diff})
	return err
}

func copyOver(s *harness.Session, path, source string) error {
	_, err := s.FileCopy(s.Ctx, &eipv1.FileCopyParams{Source: source, Destination: path, Replace: true})
	return err
}

func copyIn(s *harness.Session, path, source string) error { return s.CopyIn(s.Ctx, source, path, nil) }

// A desk is a directory with a file for each write.
type desk struct{ directory, source string }

func newDesk(t *testing.T, directory string) desk {
	t.Helper()
	d := desk{directory, filepath.Join(harness.Directory(t), "source")}
	require.NoError(t, os.WriteFile(d.source, []byte(newText), 0o644))
	for _, w := range writes {
		d.reset(t, w)
	}
	return d
}

func (d desk) path(w write) string { return filepath.Join(d.directory, w.name) }

func (d desk) reset(t *testing.T, w write) {
	t.Helper()
	require.NoError(t, os.RemoveAll(d.path(w)))
	if account := harness.Unprivileged(t); !w.creates {
		require.NoError(t, os.WriteFile(d.path(w), []byte(oldText), 0o644))
		require.NoError(t, os.Chown(d.path(w), account.UID, account.GID))
	}
}

func (d desk) do(s *harness.Session, w write) error { return w.do(s, d.path(w), d.source) }

// isNew fails the test unless the write's file is wholly old or wholly new.
func (d desk) isNew(t *testing.T, w write) bool {
	t.Helper()
	content, err := os.ReadFile(d.path(w))
	if w.creates && os.IsNotExist(err) {
		return false
	}
	require.NoError(t, err)
	require.True(t, string(content) == newText || string(content) == oldText && !w.creates, "%s has left %d bytes of %d", w.name, len(content), len(newText))
	return string(content) == newText
}

// litter lists what no write was asked to make.
func (d desk) litter(t *testing.T) []string {
	t.Helper()
	litter, err := filepath.Glob(filepath.Join(d.directory, ".*"))
	require.NoError(t, err)
	return litter
}

// requireAllWork does each write, which must now succeed.
func (d desk) requireAllWork(t *testing.T, s *harness.Session) {
	t.Helper()
	for _, w := range writes {
		require.NoError(t, d.do(s, w), w.name)
		require.True(t, d.isNew(t, w), w.name)
		d.reset(t, w)
	}
	require.Empty(t, d.litter(t))
}
