package skill

import (
	"archive/tar"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"a13n-sandbox/proto/archive"
)

const plain = "---\nname: pdf\ndescription: Merge PDF files\n---\nSteps.\n"

// folder makes the files. One whose content starts with "-> " is a link.
func folder(t *testing.T, files map[string]string) string {
	top := t.TempDir()
	for name, content := range files {
		path := filepath.Join(top, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			require.NoError(t, os.Symlink(target, path))
		} else {
			require.NoError(t, os.WriteFile(path, []byte(content), 0o644))
		}
	}
	return top
}

func TestAManifestIsTheSameHoweverItWasSaved(t *testing.T) {
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	require.NoError(t, err)
	want, err := Load(t.Context(), []string{folder(t, map[string]string{Manifest: plain})})
	require.NoError(t, err)
	assert.Equal(t, "Merge PDF files", want.Skills[0].Description)
	for _, saved := range []string{"\ufeff" + plain, strings.ReplaceAll(plain, "\n", "\r\n"), "\n\n" + plain, wide} {
		got, err := Load(t.Context(), []string{folder(t, map[string]string{"tools/other/" + Manifest: saved})})
		require.NoError(t, err)
		assert.Equal(t, want.Digest(), got.Digest(), "%q", saved)
	}
}

func TestABadSkillIsNamedWithItsCause(t *testing.T) {
	for cause, files := range map[string]map[string]string{
		"must start with front matter": {"bad/SKILL.md": "# pdf\n---\nname: a\n---\n"},
		"another line of ---":          {"bad/SKILL.md": "---\nname: a\ndescription: b\n"},
		"has no name":                  {"bad/SKILL.md": "---\ndescription: b\n---\n"},
		"has no description":           {"bad/SKILL.md": "---\nname: a\ndescription: ' '\n---\n"},
		"put quotes around":            {"bad/SKILL.md": "---\nname: a\ndescription: Use when: asked\n---\n"},
		"cannot be a folder's":         {"bad/SKILL.md": "---\nname: ../a\ndescription: b\n---\n"},
		"line 3 is not UTF-8":          {"bad/SKILL.md": "---\nname: a\ndescription: caf\xe9\n---\n"},
		"must be named SKILL.md":       {"bad/skill.md": plain},
		"leads out of the skill":       {"bad/SKILL.md": plain, "bad/deep/key": "-> ../../secret", "secret": ""},
		`"/" leads out of the skill`:   {"bad/SKILL.md": plain, "bad/all": "-> /"},
		`"gone" leads nowhere`:         {"bad/SKILL.md": plain, "bad/a": "-> gone"},
		`"b" goes round`:               {"bad/SKILL.md": plain, "bad/a": "-> b", "bad/b": "-> a"},
		`".." goes round`:              {"bad/SKILL.md": plain, "bad/deep/up": "-> .."},
		"both are named":               {"bad/SKILL.md": plain, "other/SKILL.md": plain + "More.\n"},
	} {
		_, err := Load(t.Context(), []string{folder(t, files)})
		require.ErrorContains(t, err, cause)
		assert.ErrorContains(t, err, "/bad")
	}
	_, err := Load(t.Context(), []string{t.TempDir()})
	assert.ErrorContains(t, err, "there is no skill")
}

func TestACatalogIsStagedByNameWithoutCredentials(t *testing.T) {
	top := folder(t, map[string]string{
		"a/SKILL.md": "-> README.md", "a/README.md": plain, "a/notes": "-> README.md", "a/.env": "KEY=1", "a/.git/HEAD": "ref",
		"same": "-> a", "scripts/build.sh": "",
	})
	catalog, err := Load(t.Context(), []string{top})
	require.NoError(t, err)
	assert.Equal(t, []string{"pdf"}, catalog.Names())
	assert.Equal(t, []string{filepath.Join(top, "scripts")}, catalog.Ignored)
	assert.Equal(t, []string{filepath.Join(top, "a/.env")}, catalog.Credentials)

	var stream bytes.Buffer
	entries := tar.NewWriter(&stream)
	require.NoError(t, catalog.AddTo(entries, "."))
	require.NoError(t, entries.Close())
	staged := t.TempDir()
	require.NoError(t, archive.Unpack(t.Context(), &stream, staged))
	names, err := filepath.Glob(staged + "/*/*")
	require.NoError(t, err)
	assert.Equal(t, []string{staged + "/pdf/README.md", staged + "/pdf/SKILL.md", staged + "/pdf/notes"}, names)
	notes, err := os.ReadFile(staged + "/pdf/notes")
	require.NoError(t, err)
	assert.Equal(t, plain, string(notes))
}

func FuzzManifest(f *testing.F) {
	f.Add([]byte(plain))
	f.Fuzz(func(t *testing.T, saved []byte) {
		var s Skill
		if _, err := s.parseManifest(saved); err == nil {
			assert.True(t, filepath.IsLocal(s.Name) && filepath.Base(s.Name) == s.Name, s.Name)
			assert.NotEmpty(t, s.Description)
		}
	})
}
