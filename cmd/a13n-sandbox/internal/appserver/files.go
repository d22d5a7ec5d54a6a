package appserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

const (
	maxEntries = 10_000
	// maxShownBytes are shown of a file. A download has all.
	maxShownBytes = 4 << 20
)

type pathParams struct {
	target
	// Path is absolute, or relative to the workspace.
	Path string `json:"path"`
}

func (p pathParams) absolute() string { return sandbox.Resolve(sandbox.Workspace, p.Path) }

type entry struct {
	Name string `json:"name"`
	// Kind is file, directory, symlink or other.
	Kind     string    `json:"kind"`
	Size     uint64    `json:"size"`
	Modified time.Time `json:"modified"`
}

func entryOf(name string, info *eipv1.FileInfo) entry {
	return entry{name, strings.ToLower(info.GetKind().String()), info.GetSizeBytes(), info.GetModifiedAt().AsTime()}
}

// A place is what a path leads to. Its Name is that path, absolute.
type place struct {
	entry
	// Entries has a directory's directories first.
	Entries []entry `json:"entries"`
	// IsPartial says that it has more than that.
	IsPartial bool `json:"isPartial"`
}

func (*server) browse(ctx context.Context, in inside, p pathParams) (place, error) {
	found, err := in.Session.FileStat(ctx, &eipv1.FileStatParams{Path: p.absolute()})
	result := place{entry: entryOf(p.absolute(), found.GetInfo())}
	if err != nil || found.GetInfo().GetKind() != eipv1.FileKind_DIRECTORY {
		return result, err
	}
	for more := true; more && len(result.Entries) < maxEntries; {
		count := len(result.Entries)
		listed, err := in.Session.FileList(ctx, &eipv1.FileListParams{Path: p.absolute(), IncludeHidden: true, Offset: uint64(count), MaxResults: new(uint32(maxEntries - count))})
		if err != nil {
			return result, err
		}
		result.Entries = append(result.Entries, each(listed.GetEntries(), func(e *eipv1.FileEntry) entry { return entryOf(e.GetRelativePath(), e.GetInfo()) })...)
		more, result.IsPartial = listed.GetHasMore() && len(result.Entries) > count, listed.GetHasMore() || listed.GetOmittedUnrepresentableEntries() > 0
	}
	rank := map[string]int{"directory": -1}
	slices.SortStableFunc(result.Entries, func(a, b entry) int { return cmp.Compare(rank[a.Kind], rank[b.Kind]) })
	return result, nil
}

type readParams struct {
	pathParams
	window
	Look string `json:"look"`
}

// A head keeps the start of what is written to it, whatever a daemon sends.
type head struct{ strings.Builder }

var errHeadFull = errors.New("there is more")

func (h *head) Write(p []byte) (int, error) {
	n, _ := h.Builder.Write(p[:min(len(p), maxShownBytes-h.Len())]) // a Builder cannot fail
	if n < len(p) {
		return n, errHeadFull
	}
	return n, nil
}

func (s *server) read(ctx context.Context, in inside, p readParams) (part[row], error) {
	return s.listings.window(p.Look, p.window, func() ([]row, error) {
		var start head
		_, err := in.Session.Download(ctx, &start, &eipv1.FileOpenReaderParams{Path: p.absolute()})
		switch {
		case err != nil && !errors.Is(err, errHeadFull):
			return nil, err
		case strings.Contains(start.String(), "\x00"):
			return []row{{Sign: `\`, Text: "This is no text. Download it to open it."}}, nil
		case err != nil:
			return append(rowsOfText(start.String()), row{Sign: `\`, Text: "The file goes on. Download it for the rest."}), nil
		default:
			return rowsOfText(start.String()), nil
		}
	})
}

// offerDownload returns an address that works once, so that the browser can save a file of any size by itself.
func (s *server) offerDownload(ctx context.Context, in inside, p pathParams) (string, error) {
	// A failure is easier to show here than in the browser's list of downloads.
	_, err := in.Session.Download(ctx, new(head), &eipv1.FileOpenReaderParams{Path: p.absolute(), ByteRange: &eipv1.ByteRange{Length: new(uint64(0))}})
	if err != nil {
		return "", err
	}
	p.ID = in.box.ID
	return "/download/" + s.downloads.issue(p), nil
}

func (s *server) download(w http.ResponseWriter, r *http.Request) {
	p, ok := s.downloads.redeem(r.PathValue("ticket"))
	if !ok {
		refuse(w, http.StatusUnauthorized, errors.New("that download has been made, or is too old"))
		return
	}
	in, err := s.reachTarget(r.Context(), p.target)
	if err != nil {
		refuse(w, http.StatusUnprocessableEntity, err)
		return
	}
	defer in.leave()
	// Each of these keeps a sandbox's file from being shown as a page of this origin.
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(p.absolute())}))
	w.Header().Set("Content-Security-Policy", "default-src 'none'; sandbox allow-downloads")
	if _, err := in.Session.Download(r.Context(), w, &eipv1.FileOpenReaderParams{Path: p.absolute()}); err != nil {
		panic(http.ErrAbortHandler) // or the browser would take a part for the whole
	}
}

// upload takes the file as the body. Unless the query says replace, a file that exists is a conflict.
func (s *server) upload(w http.ResponseWriter, r *http.Request) {
	query, mode := r.URL.Query(), eipv1.WriteMode_CREATE
	if query.Has("replace") {
		mode = eipv1.WriteMode_UPSERT
	}
	if err := s.write(r.Context(), pathParams{target{query.Get("name"), query.Get("id")}, query.Get("path")}, mode, r.Body); err != nil {
		_, _ = io.Copy(io.Discard, r.Body) // a browser reads no answer until it has sent all
		refuse(w, http.StatusUnprocessableEntity, err)
		return
	}
	reply(w, r, envelope[none]{})
}

func (s *server) write(ctx context.Context, p pathParams, mode eipv1.WriteMode_Enum, content io.Reader) error {
	in, err := s.reachTarget(ctx, p.target)
	if err != nil {
		return err
	}
	defer in.leave()
	endStep := in.BeginStep(ctx, sandbox.CommandLabel("upload", p.absolute()))
	if _, err := in.Session.Upload(ctx, content, &eipv1.FileOpenWriterParams{Path: p.absolute(), Mode: mode}); err != nil {
		return fmt.Errorf("upload %q: %w", p.absolute(), err)
	}
	return endStep()
}
