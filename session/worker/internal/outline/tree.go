package outline

import (
	"context"
	"path"
	"strconv"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/internal/shortage"
	"a13n-sandbox/session/worker/internal/files"
	"a13n-sandbox/session/worker/internal/fsmap"
	"a13n-sandbox/session/worker/internal/search"
	"a13n-sandbox/session/worker/internal/search/walk"
)

// Tree answers file.tree.
func (s *Service) Tree(ctx context.Context, params *eipv1.FileTreeParams) (*eipv1.FileTreeResult, error) {
	encoded, err := s.roomForItems(params.GetResultByteLimit(), &eipv1.FileTreeResult{DirectoryCalls: params.GetMaxDirectoryCalls()}, "entries")
	if err != nil {
		return nil, err
	}
	t := tree{
		params:   params,
		result:   &eipv1.FileTreeResult{},
		queue:    []directory{{path: params.GetRoot()}},
		encoded:  encoded,
		metadata: room(params.GetMetadataByteLimit()),
	}
	for len(t.queue) > 0 && !t.full {
		next := t.queue[0]
		t.queue = t.queue[1:]
		if err := t.list(ctx, next); err != nil {
			return nil, fsmap.Error("list", next.path, err)
		}
	}
	t.result.Truncated = t.result.GetTruncated() || t.full
	return t.result, nil
}

// A tree is one breadth-first walk.
type tree struct {
	params            *eipv1.FileTreeParams
	result            *eipv1.FileTreeResult
	queue             []directory
	encoded, metadata room
	full              bool // a budget has run out
}

type directory struct {
	path, relative string
	depth          uint32 // 0 for the root
}

// list adds the children of dir, and queues those that are to be listed in turn.
func (t *tree) list(ctx context.Context, dir directory) error {
	if t.full = t.result.GetDirectoryCalls() == t.params.GetMaxDirectoryCalls(); t.full {
		return nil
	}
	t.result.DirectoryCalls++
	listing := &walk.Walk{Root: dir.path, Hidden: t.params.GetIncludeHidden()}
	for child := range listing.Entries(ctx) {
		info := search.Describe(child)
		if info == nil {
			continue
		}
		entry := &eipv1.FileEntry{RelativePath: path.Join(dir.relative, child.Relative), Info: info}
		if t.full = !t.add(entry); t.full {
			break
		}
		switch {
		case info.GetKind() != eipv1.FileKind_DIRECTORY:
		case dir.depth+1 < t.params.GetMaxDepth():
			t.queue = append(t.queue, directory{path: child.Path, relative: entry.GetRelativePath(), depth: dir.depth + 1})
		default:
			t.result.Truncated = true
		}
	}
	if listing.Err != nil && (dir.depth == 0 || ctx.Err() != nil || shortage.Is(listing.Err)) {
		return listing.Err
	}
	// Mark the result as truncated, so that an unreadable directory does not look empty.
	if listing.Err != nil || listing.Omitted > 0 {
		t.result.Truncated = true
	}
	return nil
}

// add reports whether entry fitted in every budget.
func (t *tree) add(entry *eipv1.FileEntry) bool {
	fits := len(t.result.GetEntries()) < int(t.params.GetMaxEntries()) &&
		t.metadata.take(t.params.GetPathPrefixBytes()) && t.metadata.take(metadataSize(entry)) &&
		t.encoded.take(itemSize(entry))
	if fits {
		t.result.Entries = append(t.result.Entries, entry)
	}
	return fits
}

// metadataSize returns the length of the line of JSON in which a Host shows entry to its model.
func metadataSize(entry *eipv1.FileEntry) uint64 {
	info := entry.GetInfo()
	size := len(`{"kind":"","path":"/"}`+"\n") + len(info.GetKind().String())
	if info.GetKind() == eipv1.FileKind_FILE {
		size += len(`,"size":`) + len(strconv.FormatUint(info.GetSizeBytes(), 10))
	}
	return uint64(size) + files.EncodedSize([]byte(entry.GetRelativePath()))
}
