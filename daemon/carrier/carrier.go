// Package carrier has the interface of the ways by which Hosts reach a Device. Each is a package below it.
package carrier

import (
	"context"

	"go.uber.org/zap"

	"a13n-sandbox/daemon"
)

// A Carrier moves messages between Hosts and a Device, and knows no method.
type Carrier interface {
	// Serve returns once ctx has ended, or once no Host can come any more. It closes device in every case,
	// and does so while answers can still tell how operations ended.
	Serve(ctx context.Context, device *daemon.Device, log *zap.Logger) error
}
