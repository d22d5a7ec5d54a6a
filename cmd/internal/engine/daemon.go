package engine

import (
	"context"

	"a13n-sandbox/cmd/internal/envd"
)

// FindDaemon returns the one for the engine's machine, which need not be of this one's kind.
func (e *Engine) FindDaemon(ctx context.Context) (envd.Daemon, error) {
	info, err := e.Info(ctx)
	if err != nil {
		return envd.Daemon{}, err
	}
	return envd.FindFor(info.Architecture, e.Name())
}
