package drivers

import (
	"context"
	"os"

	"a13n-sandbox/cmd/internal/driver/native"
	"a13n-sandbox/cmd/internal/driver/wsl"
)

// ServeBridge lends the native driver to the CLI on Windows, over stdio.
func ServeBridge(ctx context.Context) error {
	return wsl.Serve(ctx, os.Stdin, os.Stdout, func(setup wsl.Setup) wsl.Inner {
		driver := native.New(setup.Config)
		driver.Located, driver.Hidden = setup.Located, setup.Hidden
		return driver
	})
}
