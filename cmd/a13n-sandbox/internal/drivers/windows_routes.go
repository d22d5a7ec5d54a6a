package drivers

import (
	"context"
	"io"

	"a13n-sandbox/cmd/internal/driver/wsb"
	"a13n-sandbox/cmd/internal/driver/wsl"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
)

const (
	// WSL names the driver that takes [sandbox.HostImage] on Windows.
	WSL = wsl.Name
	// BridgeCommand is what that driver runs in a distribution. It calls ServeBridge.
	BridgeCommand = wsl.BridgeCommand
)

// Those for one command on Windows.
var (
	WSLShell       = wsl.Shell{}
	WindowsSandbox = wsb.Driver{}
)

// What WindowsSandbox returns.
type (
	WindowPlan    = wsb.Plan
	Window        = wsb.Window
	WindowOutcome = wsb.Outcome
)

// OpenWSL returns a Manager of the user's sandboxes that knows no other driver.
func OpenWSL() (*sandbox.Manager, error) {
	return open(func(config userconfig.Config) []sandbox.Driver { return []sandbox.Driver{wsl.New(config)} })
}

// RunInWSL runs a command of the CLI for Linux where that driver keeps its images, and returns its exit code.
func RunInWSL(ctx context.Context, arguments []string, stdout, stderr io.Writer) (int, error) {
	return wsl.New(userconfig.Config{}).Run(ctx, arguments, stdout, stderr)
}
