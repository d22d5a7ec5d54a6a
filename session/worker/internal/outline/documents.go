package outline

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"os"
	"path"
	"sort"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/worker/internal/files"
	"a13n-sandbox/session/worker/internal/fsmap"
	"a13n-sandbox/session/worker/internal/search/walk"
)

// maxHeadBytes bounds the start of a document that is returned. It is held in memory whole, even if it is sent over several pages.
const maxHeadBytes = 16 << 20

// DiscoverDocuments answers file.discover_documents.
func (s *Service) DiscoverDocuments(ctx context.Context, params *eipv1.FileDiscoverDocumentsParams) (*eipv1.FileDiscoverDocumentsResult, error) {
	if name := params.GetBasename(); name == "" || name == "." || name == ".." || len(name) > unix.NAME_MAX || strings.ContainsAny(name, "/\\\x00") {
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS,
			"basename must be the name of one file, with no slash, backslash or NUL, and %q is not", name).WithField("basename", "invalid_name")
	}
	result := &eipv1.FileDiscoverDocumentsResult{}
	candidates, err := listCandidates(ctx, params, result)
	if err != nil {
		return nil, err
	}
	if !result.GetEntriesExceeded() {
		// Set the longest possible position, so that roomForItems reserves room for it.
		result.NextPosition = &eipv1.DocumentPosition{CandidateOffset: uint64(len(candidates)), TextByteOffset: maxHeadBytes}
	}
	left, err := s.roomForItems(params.GetResultByteLimit(), result, "documents")
	if err == nil && !result.GetEntriesExceeded() {
		result.Documents, result.NextPosition, err = s.fillPage(ctx, params, candidates, left)
	}
	if err != nil {
		return nil, err
	}
	return result, nil
}

// listCandidates returns the paths where a document may be, and notes in result what it left out.
func listCandidates(ctx context.Context, params *eipv1.FileDiscoverDocumentsParams, result *eipv1.FileDiscoverDocumentsResult) ([]string, error) {
	candidates := []string{path.Join(params.GetRoot(), params.GetBasename())}
	listing := &walk.Walk{Root: params.GetRoot()}
	var children uint64
	for child := range listing.Entries(ctx) {
		if children++; children > uint64(params.GetMaxEntries()) {
			break
		}
		if child.Type == unix.S_IFDIR {
			candidates = append(candidates, path.Join(child.Path, params.GetBasename()))
		}
	}
	result.OmittedUnrepresentableEntries = listing.Omitted
	result.EntriesExceeded = children+listing.Omitted > uint64(params.GetMaxEntries())
	return candidates, fsmap.Error("list", listing.Root, listing.Err)
}

// fillPage returns the documents from the caller's position on that fit, and where the rest begins.
func (s *Service) fillPage(
	ctx context.Context, params *eipv1.FileDiscoverDocumentsParams, candidates []string, left room,
) (page []*eipv1.Document, next *eipv1.DocumentPosition, err error) {
	first, skip := params.GetPosition().GetCandidateOffset(), params.GetPosition().GetTextByteOffset()
	if first >= uint64(len(candidates)) {
		return nil, nil, stalePosition(params.GetRoot())
	}
	for i := first; i < uint64(len(candidates)); i, skip = i+1, 0 {
		document := s.readDocument(ctx, params, candidates[i])
		if err := ctx.Err(); err != nil {
			return nil, nil, err
		}
		if skip > 0 && !dropStart(document.GetText(), skip) {
			return nil, nil, stalePosition(candidates[i])
		}
		switch {
		case document == nil:
		case left.take(itemSize(document)):
			page = append(page, document)
		case len(page) > 0:
			return page, &eipv1.DocumentPosition{CandidateOffset: i}, nil
		default:
			kept := cutToFit(document, left)
			if kept == 0 {
				return nil, nil, noRoom("any of " + candidates[i])
			}
			return []*eipv1.Document{document}, &eipv1.DocumentPosition{CandidateOffset: i, TextByteOffset: skip + kept}, nil
		}
	}
	return page, nil, nil
}

// readDocument returns nil where there is no regular file.
func (s *Service) readDocument(ctx context.Context, params *eipv1.FileDiscoverDocumentsParams, path string) *eipv1.Document {
	file, info, err := files.OpenSource(path)
	if err != nil {
		if isAbsent(path) {
			return nil
		}
		return failure(path, eipv1.DocumentPhase_PROBE, err)
	}
	defer file.Close()
	head, err := s.files.ReadPage(ctx, file, info, &eipv1.FileReadTextParams{
		Path:          path,
		LineLimit:     params.GetLineLimit(),
		MaxLineLength: params.GetMaxLineLength(),
		TextByteLimit: params.GetTextByteLimit(),
	}, maxHeadBytes)
	if err != nil {
		return failure(path, eipv1.DocumentPhase_READ, err)
	}
	digest := sha256.Sum256([]byte(head.GetText()))
	return &eipv1.Document{Kind: &eipv1.Document_Text{Text: &eipv1.TextDocument{
		Prefix: head, PrefixByteLength: uint64(len(head.GetText())), PrefixDigest: hex.EncodeToString(digest[:]),
	}}}
}

// isAbsent reports whether path is known to lead to no regular file.
func isAbsent(path string) bool {
	info, err := os.Stat(path)
	if err != nil {
		return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR)
	}
	return !info.Mode().IsRegular()
}

func failure(path string, phase eipv1.DocumentPhase_Enum, err error) *eipv1.Document {
	return &eipv1.Document{Kind: &eipv1.Document_Failure{Failure: &eipv1.FailedDocument{Path: path, Phase: phase, Error: wire.AsError(err)}}}
}

// dropStart removes the text before offset, and reports whether a character begins there.
func dropStart(document *eipv1.TextDocument, offset uint64) bool {
	text := document.GetPrefix().GetText()
	if offset >= uint64(len(text)) || !utf8.RuneStart(text[offset]) {
		return false
	}
	document.Prefix.Text, document.TextByteOffset = text[offset:], offset
	return true
}

// cutToFit keeps as many characters of document as there is room for, and returns their length in bytes.
func cutToFit(document *eipv1.Document, left room) uint64 {
	head := document.GetText().GetPrefix()
	if head == nil {
		return 0
	}
	text := []byte(head.GetText())
	head.Text = ""
	if !left.take(itemSize(document)) {
		return 0
	}
	n := sort.Search(min(len(text), int(left)), func(i int) bool { return files.EncodedSize(text[:i+1]) > uint64(left) })
	for n < len(text) && !utf8.RuneStart(text[n]) {
		n--
	}
	head.Text = string(text[:n])
	return uint64(n)
}

func stalePosition(path string) error {
	return wire.Errorf(eipv1.ErrorType_CONFLICT, "position does not fit %q as it is now; start again without one", path).
		WithHint(eipv1.RetryHint_RECONCILE_FIRST)
}
