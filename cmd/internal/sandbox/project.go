package sandbox

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/nofollow"
	"a13n-sandbox/proto/subpath"
)

// latestPath is that of a link whose text names the project's latest sandbox. It spares a listing, which asks every engine.
func (m *Manager) latestPath(project string) string {
	return filepath.Join(m.options.Directory, "latest", SafeName(project))
}

// LockProject waits for the project's lock, which holds across processes. It is taken before any sandbox's. unlock may be called again.
func (m *Manager) LockProject(ctx context.Context, project string) (unlock func(), _ error) {
	release, err := m.locks.take(ctx, project) // a sandbox's name has no slash
	if err != nil {
		return nil, err
	}
	return sync.OnceFunc(release), nil
}

// MarkLatest makes the sandbox its project's latest.
func (s *Sandbox) MarkLatest() {
	if s.Project == "" {
		return
	}
	// Without the link, the latest is the one that was made last.
	path := s.manager.latestPath(s.Project)
	if err := hostfile.MkdirAll(filepath.Dir(path)); err == nil {
		_, _ = os.Remove(path), nofollow.Current.Symlink(s.Name, path)
	}
}

func (s *Sandbox) unmarkLatest() {
	if name, _ := nofollow.Current.Readlink(s.manager.latestPath(s.Project)); name == s.Name {
		_ = os.Remove(s.manager.latestPath(s.Project))
	}
}

// Latest returns the sandbox that was last made or run for the nearest project around directory,
// which is absolute and has no link in it. It fails with [ErrNotFound].
func (m *Manager) Latest(ctx context.Context, directory string) (*Sandbox, error) {
	for project := directory; project != hostpath.Dir(project); project = hostpath.Dir(project) {
		if name, err := nofollow.Current.Readlink(m.latestPath(project)); err == nil {
			if s, err := m.Lookup(ctx, name); err == nil && s.Project == project {
				return s, s.Err
			}
			break
		}
	}
	all, err := m.List(ctx)
	all = slices.DeleteFunc(all, func(s *Sandbox) bool { return s.Project == "" || !subpath.Within(s.Project, directory) })
	switch {
	case err != nil && !IsUnavailable(err):
		return nil, err
	case len(all) == 0:
		return nil, fmt.Errorf("%w for the project in %q", ErrNotFound, directory)
	}
	latest := slices.MaxFunc(all, func(a, b *Sandbox) int {
		if nearer := len(a.Project) - len(b.Project); nearer != 0 {
			return nearer
		}
		return a.Created.Compare(b.Created)
	})
	return latest, latest.Err
}
