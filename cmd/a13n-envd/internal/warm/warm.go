// Package warm has a daemon prepare for initialize on another processor, while the packages after it are initialized.
// It imports little, so that it comes directly after package wire.
package warm

import (
	"os"
	"slices"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/proto/wire"
)

func init() {
	// These are the ways in which programs start a daemon. Started in another, it prepares later.
	if len(os.Args) == 1 || slices.Contains([]string{"serve", "--config", launch.Command}, os.Args[1]) {
		wire.PrepareGreeting()
	}
}
