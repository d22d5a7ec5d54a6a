package agent

import (
	"context"
	"fmt"
	"path"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// copiesPath has the releases of a sandbox that cannot mount the cache. No step covers it, so no undo takes a running agent's files.
const copiesPath = "/tmp/.a13n-agents"

// cache returns the folder that the sandbox has mounted, or else the one that it gets copies from.
func (i *installer) cache(found survey) (string, error) {
	if i.spec.AgentCache != "" {
		return i.spec.AgentCache, nil
	}
	return cacheOf(i.spec, fmt.Sprintf(" on %s, %s", i.spec.Driver, found.machine))
}

// show returns the sandbox's path to a shelf's current programs. It names their release, so an update does not change a running agent's files.
func (i *installer) show(ctx context.Context, session *client.Session, s shelf) (bin string, _ error) {
	release := s.current()
	if i.spec.AgentCache != "" {
		return path.Join(sandbox.AgentsPath, s.name, release, "bin"), nil
	}
	target := path.Join(copiesPath, s.name, release)
	if err := copyOnce(ctx, session, s.path(release), target); err != nil {
		return "", fmt.Errorf("copy %s into the sandbox: %w", i.Name, err)
	}
	return path.Join(target, "bin"), nil
}

// copyOnce gives target its name only when it is whole. Another run may do the same meanwhile.
func copyOnce(ctx context.Context, session *client.Session, source, target string) error {
	isThere := func() bool {
		_, err := session.FileStat(ctx, &eipv1.FileStatParams{Path: target})
		return err == nil
	}
	if isThere() {
		return nil
	}
	part := path.Join(path.Dir(target), ".part-"+sandbox.RandomWord())
	_, err := session.FileMkdir(ctx, &eipv1.FileMkdirParams{Path: part, Parents: true})
	if err == nil {
		err = session.CopyIn(ctx, source, part, nil)
	}
	if err == nil {
		_, err = session.FileMove(ctx, &eipv1.FileMoveParams{Source: part, Destination: target})
	}
	if err != nil && isThere() {
		return nil
	}
	return err
}
