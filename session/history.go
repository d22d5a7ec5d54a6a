package session

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"go.uber.org/zap"

	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/session/internal/history"
	"a13n-sandbox/session/internal/lift"
	"a13n-sandbox/session/internal/reaper"
)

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

// newHistory returns nil if the Device keeps no history.
func (o *Options) newHistory(children *reaper.Reaper, lifter *lift.Lifter, log *zap.Logger) *history.History {
	h := o.History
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
		ResponseBytes: int(o.Limits.ResponseBytes), Workers: children.Children, Settle: lifter.Settle, Log: log,
	})
}

// treeAt returns the Tree for a directory that Sessions see at path, with its source in the daemon's own view.
func (o *Options) treeAt(path string) history.Tree {
	for _, mount := range o.Confinement.GetMounts() {
		if mount.GetDestination() == path {
			return history.Tree{Path: path, Source: filepath.Clean(mount.GetSource())}
		}
	}
	return history.Tree{Path: path, Source: path}
}
