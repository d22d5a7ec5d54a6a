package outline

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	"pgregory.net/rapid"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

func documentParams(root string) *eipv1.FileDiscoverDocumentsParams {
	return &eipv1.FileDiscoverDocumentsParams{
		Root: root, Basename: "DOC", MaxEntries: 10000, LineLimit: math.MaxUint64, MaxLineLength: math.MaxUint64, ResultByteLimit: math.MaxUint64,
	}
}

// discover reads every page as a Host would, and returns "path: head" or "path: PHASE TYPE" for each document.
func discover(t rapid.TB, params *eipv1.FileDiscoverDocumentsParams) (found []string) {
	t.Helper()
	var head string
	for {
		sent, err := newService().DiscoverDocuments(context.Background(), params)
		require.NoError(t, err)
		encoded, page := wire.AppendJSON(nil, wire.Newest, sent), &eipv1.FileDiscoverDocumentsResult{}
		require.LessOrEqual(t, uint64(len(encoded)), min(params.GetResultByteLimit(), responseBytes-envelopeBytes))
		require.NoError(t, wire.UnmarshalJSON(encoded, wire.Newest, page))
		for _, document := range page.GetDocuments() {
			if failed := document.GetFailure(); failed != nil {
				found = append(found, fmt.Sprintf("%s: %v %v",
					strings.TrimPrefix(failed.GetPath(), params.GetRoot()), failed.GetPhase(), wire.TypeOf(failed.GetError())))
				continue
			}
			text := document.GetText()
			require.EqualValues(t, len(head), text.GetTextByteOffset())
			if head += text.GetPrefix().GetText(); uint64(len(head)) == text.GetPrefixByteLength() {
				require.Equal(t, fmt.Sprintf("%x", sha256.Sum256([]byte(head))), text.GetPrefixDigest())
				found = append(found, strings.TrimPrefix(text.GetPrefix().GetInfo().GetPath(), params.GetRoot())+": "+head)
				head = ""
			}
		}
		if params.Position = page.GetNextPosition(); params.GetPosition() == nil {
			return found
		}
		require.NotEmpty(t, page.GetDocuments())
	}
}

func TestDocumentsComeFromTheRootAndItsRealSubdirectories(t *testing.T) {
	root := newTree(t, map[string]string{
		"DOC": "root", "B/DOC": "\ufeffb\r\n", "a/DOC": "", "a/below/DOC": "no", ".hidden/DOC": "no", "binary/DOC": "\x00",
		"closed/DOC": "no", "dangling/x": "", "directory/DOC/x": "", "fifo/x": "", "linked/x": "", "none/x": "", "secret/DOC": "no",
	})
	require.NoError(t, os.Symlink("B", root+"/link"))
	require.NoError(t, os.Symlink("../DOC", root+"/linked/DOC"))
	require.NoError(t, os.Symlink("gone", root+"/dangling/DOC"))
	require.NoError(t, unix.Mkfifo(root+"/fifo/DOC", 0o644))
	forbid(t, root+"/closed")
	forbid(t, root+"/secret/DOC")
	assert.Equal(t, []string{
		"/DOC: root", "/B/DOC: \ufeffb\r\n", "/a/DOC: ", "/binary/DOC: READ UNSUPPORTED",
		"/closed/DOC: PROBE DENIED", "/linked/DOC: root", "/secret/DOC: PROBE DENIED",
	}, discover(t, documentParams(root)))
}

func TestAHeadKeepsToTheLimitsOfReadText(t *testing.T) {
	params := documentParams(newTree(t, map[string]string{"DOC": "one\nthree\nfive\n"}))
	params.LineLimit, params.MaxLineLength = 2, 4
	assert.Equal(t, []string{"/DOC: one\nthre\n"}, discover(t, params))
	params.TextByteLimit = 6
	assert.Equal(t, []string{"/DOC: one\n"}, discover(t, params))
}

func TestAHeadMayBeLargerThanAResponse(t *testing.T) {
	head := strings.Repeat("é", responseBytes)
	found := discover(t, documentParams(newTree(t, map[string]string{"DOC": head})))
	require.Len(t, found, 1)
	assert.True(t, found[0] == "/DOC: "+head, "the slices do not add up to the head")
}

func TestPagesOfAnySizeAddUpToTheDocuments(t *testing.T) {
	names := []string{"/DOC", "/a/DOC", "/c/DOC"}
	root := newTree(t, map[string]string{"a/DOC": "", "b/other": "", "c/DOC": ""})
	rapid.Check(t, func(t *rapid.T) {
		var want []string
		for _, name := range names {
			text := strings.Repeat(rapid.StringOf(rapid.RuneFrom([]rune("a\"\\\n\r\b\x01\x7f<é\u2028😀"))).Draw(t, "text"), rapid.IntRange(1, 50).Draw(t, "times"))
			require.NoError(t, os.WriteFile(root+name, []byte(text), 0o644))
			want = append(want, name+": "+text)
		}
		params := documentParams(root)
		params.ResultByteLimit = uint64(len(root)) + rapid.Uint64Range(700, 3000).Draw(t, "limit")
		require.Equal(t, want, discover(t, params))
	})
}

func TestTooManyChildrenOfAnyKindGiveNoDocuments(t *testing.T) {
	params := documentParams(newTree(t, map[string]string{"DOC": "x", "a/DOC": "x", "\xff/DOC": "x", ".hidden": ""}))
	for limit, documents := range map[uint32]int{1: 0, 2: 0, 3: 2} {
		params.MaxEntries = limit
		result, err := newService().DiscoverDocuments(t.Context(), params)
		require.NoError(t, err)
		assert.Len(t, result.GetDocuments(), documents)
		assert.Equal(t, documents == 0, result.GetEntriesExceeded())
		assert.Nil(t, result.GetNextPosition())
		assert.EqualValues(t, 1, result.GetOmittedUnrepresentableEntries())
	}
}

func TestDiscoveryFailures(t *testing.T) {
	root := newTree(t, map[string]string{"DOC": "é", "a/other": "", "b/DOC": "\x00"})
	fail := func(change func(*eipv1.FileDiscoverDocumentsParams)) error {
		params := documentParams(root)
		change(params)
		_, err := newService().DiscoverDocuments(t.Context(), params)
		return err
	}
	for _, name := range []string{"", ".", "..", "a/DOC", `a\DOC`, "a\x00", strings.Repeat("x", 256)} {
		err := fail(func(p *eipv1.FileDiscoverDocumentsParams) { p.Basename = name })
		assertType(t, eipv1.ErrorType_INVALID_PARAMS, err)
		assert.Equal(t, "basename", wire.AsError(err).GetData().GetField())
	}
	// Within a character, at the end, in no file, in no text, and past the candidates.
	for _, at := range [][2]uint64{{0, 1}, {0, 2}, {1, 1}, {2, 1}, {3, 0}, {math.MaxUint64, 0}} {
		assertType(t, eipv1.ErrorType_CONFLICT, fail(func(p *eipv1.FileDiscoverDocumentsParams) {
			p.Position = &eipv1.DocumentPosition{CandidateOffset: at[0], TextByteOffset: at[1]}
		}))
	}
	for _, limit := range []uint64{1, 300} {
		assertType(t, eipv1.ErrorType_OUTPUT_LIMIT_EXCEEDED, fail(func(p *eipv1.FileDiscoverDocumentsParams) { p.ResultByteLimit = limit }))
	}
	assertType(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED, fail(func(p *eipv1.FileDiscoverDocumentsParams) { p.Root += "/gone" }))
}
