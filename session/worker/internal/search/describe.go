package search

import (
	"context"
	"math"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/identity"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/worker/internal/fsmap"
	"a13n-sandbox/session/worker/internal/search/walk"
)

// Details answers file.describe.
func (s *Service) Details(ctx context.Context, params *eipv1.FileDescribeParams) (*eipv1.FileDescribeResult, error) {
	accounts, _ := identity.ReadAccounts() // without them, owners are numbers
	self, err := detailOf(params.GetPath(), accounts)
	if err != nil {
		return nil, fsmap.Error("describe", params.GetPath(), err)
	} else if params.GetDepth() == 0 || self.GetInfo().GetKind() != eipv1.FileKind_DIRECTORY && self.GetTargetKind() != eipv1.FileKind_DIRECTORY {
		return &eipv1.FileDescribeResult{Self: self}, nil
	}
	tree := &walk.Walk{Root: params.GetPath(), Hidden: true, Enter: func(relative string) bool {
		return uint32(strings.Count(relative, "/"))+1 < params.GetDepth()
	}}
	found := newPage[*eipv1.FileDetail](s, params.GetOffset(), math.MaxUint64)
	found.reserve(self)
	for entry := range tree.Entries(ctx) {
		if found.wants() {
			detail, err := detailOf(entry.Path, accounts)
			if err != nil { // later offsets will count it, so it must appear
				detail = &eipv1.FileDetail{Info: &eipv1.FileInfo{Path: entry.Path, Kind: fsmap.Kind(entry.Type)}}
			}
			found.add(detail)
		}
		if found.hasMore {
			break
		}
	}
	if tree.Err != nil {
		return nil, fsmap.Error("list", tree.Root, tree.Err)
	}
	return &eipv1.FileDescribeResult{Self: self, Entries: found.items, HasMore: found.hasMore}, found.check(listingRemedy)
}

func detailOf(path string, accounts identity.Accounts) (*eipv1.FileDetail, error) {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return nil, err
	}
	detail := &eipv1.FileDetail{Info: fsmap.Info(path, &stat), Mode: stat.Mode &^ unix.S_IFMT, SizeBytes: uint64(stat.Size), Uid: stat.Uid, Gid: stat.Gid}
	owner, group := accounts.Names(stat.Uid, stat.Gid)
	detail.Owner, detail.Group = strings.ToValidUTF8(owner, "?"), strings.ToValidUTF8(group, "?")
	if detail.GetInfo().GetKind() == eipv1.FileKind_SYMLINK {
		target, _ := os.Readlink(path) // it may have been replaced
		if detail.Target = strings.ToValidUTF8(target, "\uFFFD"); unix.Stat(path, &stat) == nil {
			detail.TargetKind = fsmap.Kind(stat.Mode)
		}
	}
	return detail, nil
}
