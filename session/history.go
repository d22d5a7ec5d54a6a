package session

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/session/internal/history"
)

// HistoryOptions say where a Device keeps its steps, and what they cover. The zero value keeps none.
type HistoryOptions struct {
	// Directory is the store. It is made if it is missing.
	Directory string
	// Workspace is covered, and is the only one that history.start can name.
	Workspace string
	// Home, unless it is empty, is covered too. It is the destination of one of the Confinement's mounts.
	Home string
	// Image and Upper, unless they are empty, have the whole root covered. It is an overlay of these two directories.
	Image, Upper string
	// HookDirectory, unless it is empty, gets the files that confined Sessions have as [HookProgram] and [HookSocket].
	HookDirectory string
}

// prepareHistory makes the store now: a Session hides only those of the daemon's files that exist when it opens.
func (o *Options) prepareHistory() error {
	h := o.History
	if h.Directory == "" {
		return nil
	}
	replaced := slices.Concat(o.Confinement.GetHidden(), o.Confinement.GetOverlays(), []string{h.Directory})
	for _, mount := range o.Confinement.GetMounts() {
		if mount.GetReadOnly() || mount.GetDestination() != h.Workspace && mount.GetSource() != mount.GetDestination() {
			replaced = append(replaced, mount.GetDestination())
		}
	}
	if i := slices.IndexFunc(replaced, func(path string) bool { return subpath.Within(path, h.Workspace) }); i >= 0 {
		return fmt.Errorf("history.workspace: Sessions do not change the daemon's own %s, since %s is hidden, replaced or read-only", h.Workspace, replaced[i])
	}
	if err := os.MkdirAll(h.Directory, 0o700); err != nil {
		return fmt.Errorf("history.directory: %w", err)
	}
	return nil
}

// newHistory returns nil if the Device keeps none.
func (v *Supervisor) newHistory() *history.History {
	o, h := &v.options, v.options.History
	if h.Directory == "" {
		return nil
	}
	trees := []history.Tree{o.treeAt(h.Workspace)}
	if h.Home != "" {
		trees = append(trees, o.treeAt(h.Home))
	}
	excluded := slices.Concat(o.Private, o.Confinement.GetHidden(), o.Confinement.GetOverlays())
	if h.Image != "" {
		trees = append(trees, history.Tree{Path: "/", Source: "/", Image: h.Image, Upper: h.Upper})
		excluded = append(excluded, "/tmp", "/run", resolverFile)
	}
	for _, mount := range o.Confinement.GetMounts() {
		excluded = append(excluded, mount.GetDestination())
	}
	for _, mask := range o.Confinement.GetMasks() {
		excluded = append(excluded, mask.GetPath())
	}
	return history.New(history.Options{
		Directory: h.Directory, Workspace: h.Workspace, Trees: trees, Excluded: excluded,
		ResponseBytes: int(o.Limits.ResponseBytes), Workers: v.reaper.Children, Settle: v.lifter.Settle, Log: v.log,
	})
}

// treeAt finds where the daemon has a directory of the Sessions'.
func (o *Options) treeAt(path string) history.Tree {
	for _, mount := range o.Confinement.GetMounts() {
		if mount.GetDestination() == path {
			return history.Tree{Path: path, Source: filepath.Clean(mount.GetSource())}
		}
	}
	return history.Tree{Path: path, Source: path}
}

// serveHistory is for a Device that keeps one.
func (s *Session) serveHistory(ctx context.Context, params proto.Message) (proto.Message, error) {
	h := s.supervisor.history
	switch params := params.(type) {
	case *eipv1.HistoryStartParams:
		return h.Start(ctx, params)
	case *eipv1.HistoryRecordParams:
		return h.Record(ctx, params)
	case *eipv1.HistoryListParams:
		return h.List(ctx, params)
	case *eipv1.HistoryChangesParams:
		return h.Changes(ctx, params)
	case *eipv1.HistoryMoveParams:
		return h.Move(ctx, params)
	case *eipv1.HistoryReadParams:
		write, err := h.Read(ctx, params)
		if err != nil {
			return nil, err
		}
		stream, err := s.openReading(ctx, write)
		return &eipv1.HistoryReadResult{Stream: stream}, err
	default:
		return nil, fmt.Errorf("%T has no handler", params)
	}
}
