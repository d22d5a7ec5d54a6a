//go:build !linux

package drivers

import (
	"context"
	"errors"
)

// ServeBridge refuses.
func ServeBridge(context.Context) error { return errors.New(BridgeCommand + " runs only on Linux") }
