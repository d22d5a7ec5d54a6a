package search

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/worker/internal/fsmap"
	"a13n-sandbox/session/worker/internal/search/walk"
)

const listingRemedy = "raise max_response_bytes"

// List answers file.list.
func (s *Service) List(ctx context.Context, params *eipv1.FileListParams) (*eipv1.FileListResult, error) {
	tree := &walk.Walk{Root: params.GetPath(), Hidden: params.GetIncludeHidden()}
	found := newPage[*eipv1.FileEntry](s, params.GetOffset(), uint64(params.GetMaxResults()))
	if err := gatherEntries(ctx, found, tree, func(walk.Entry) bool { return true }); err != nil {
		return nil, err
	}
	return &eipv1.FileListResult{
		Entries: found.items, Offset: params.GetOffset(), HasMore: found.hasMore, OmittedUnrepresentableEntries: tree.Omitted,
	}, nil
}

// Find answers file.find.
func (s *Service) Find(ctx context.Context, params *eipv1.FileFindParams) (*eipv1.FileFindResult, error) {
	pattern, err := parseGlob("pattern", params.GetPattern())
	if err != nil {
		return nil, err
	}
	tree := &walk.Walk{Root: params.GetRoot(), Hidden: params.GetIncludeHidden(), GitIgnore: params.GetRespectGitIgnore()}
	if params.GetRecursive() {
		tree.Enter = pattern.Reaches
	}
	kinds := slices.Compact(slices.Sorted(slices.Values(params.GetKinds())))
	found := newPage[*eipv1.FileEntry](s, params.GetOffset(), uint64(params.GetMaxResults()))
	err = gatherEntries(ctx, found, tree, func(entry walk.Entry) bool {
		return (len(kinds) == 0 || slices.Contains(kinds, fsmap.Kind(entry.Type))) && pattern.Match(ctx, entry.Relative)
	})
	if err != nil {
		return nil, err
	}
	return &eipv1.FileFindResult{
		Entries: found.items, Offset: params.GetOffset(), HasMore: found.hasMore, OmittedUnrepresentableEntries: tree.Omitted,
	}, nil
}

func gatherEntries(ctx context.Context, found *page[*eipv1.FileEntry], tree *walk.Walk, selects func(walk.Entry) bool) error {
	for entry := range tree.Entries(ctx) {
		if selects(entry) && found.wants() {
			if info := Describe(entry); info != nil {
				found.add(&eipv1.FileEntry{RelativePath: entry.Relative, Info: info})
			}
		}
		if found.hasMore {
			break
		}
	}
	if tree.Err != nil {
		return fsmap.Error("list", tree.Root, tree.Err)
	}
	return found.check(listingRemedy)
}

// Describe returns what a listing says of entry, or nil if it has gone.
func Describe(entry walk.Entry) *eipv1.FileInfo {
	var stat unix.Stat_t
	switch err := unix.Lstat(entry.Path, &stat); {
	case err == nil:
		return fsmap.Info(entry.Path, &stat)
	case errors.Is(err, unix.ENOENT):
		return nil
	default:
		// The entry may be a dead mount point. Later offsets will count it, so it must appear.
		return &eipv1.FileInfo{Path: entry.Path, Kind: fsmap.Kind(entry.Type)}
	}
}

// ListDirectories answers directory.list. The caller has checked the expected identity.
func (s *Service) ListDirectories(ctx context.Context, params *eipv1.DirectoryListParams) (*eipv1.DirectoryListResult, error) {
	resolved, err := filepath.EvalSymlinks(params.GetPath())
	if err != nil {
		return nil, fsmap.Error("list", params.GetPath(), err)
	}
	if !utf8.ValidString(resolved) {
		return nil, wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "cannot list %q: it leads to a path that is not UTF-8", params.GetPath())
	}
	result := &eipv1.DirectoryListResult{Path: resolved}
	if resolved != "/" {
		result.ParentPath = filepath.Dir(resolved)
	}
	found := newPage[*eipv1.DirectoryEntry](s, params.GetOffset(), params.GetLimit())
	if !found.reserve(result) {
		return nil, found.check(listingRemedy)
	}
	tree := &walk.Walk{Root: resolved, Hidden: true}
	for entry := range tree.Entries(ctx) {
		if leadsToDirectory(entry) && found.wants() {
			found.add(&eipv1.DirectoryEntry{Name: entry.Relative, Path: entry.Path})
		}
		if found.hasMore {
			result.NextOffset = new(params.GetOffset() + uint64(len(found.items)))
			break
		}
	}
	if tree.Err != nil {
		return nil, fsmap.Error("list", params.GetPath(), tree.Err)
	}
	if err := found.check(listingRemedy); err != nil {
		return nil, err
	}
	result.Entries = found.items
	return result, nil
}

func leadsToDirectory(entry walk.Entry) bool {
	if entry.Type != unix.S_IFLNK {
		return entry.Type == unix.S_IFDIR
	}
	var stat unix.Stat_t
	return unix.Stat(entry.Path, &stat) == nil && stat.Mode&unix.S_IFMT == unix.S_IFDIR
}
