package sandbox

import (
	"cmp"
	"context"
	"os"
	"path/filepath"

	"a13n-sandbox/cmd/internal/hostfile"
)

// AgentsPath is where a sandbox has its Spec's AgentCache.
const AgentsPath = "/mnt/agents"

// MakeAgentCache makes the directory if it is missing, for every account of a sandbox to read. A driver calls it before each start.
func MakeAgentCache(directory string) error {
	return cmp.Or(hostfile.MkdirAll(filepath.Dir(directory)), os.MkdirAll(directory, 0o755), os.Chmod(directory, 0o755))
}

// Lock takes one that all of the user's processes share, and that ends with its holder. Its name must be no sandbox's.
func (m *Manager) Lock(ctx context.Context, name string) (release func(), _ error) {
	return m.locks.take(ctx, name)
}
