// Package warm has a daemon prepare for initialize on another processor, while later packages are initialized.
// It imports little, so that it is initialized directly after package wire.
package warm

import (
	"os"
	"slices"

	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/proto/wire"
)

func init() {
	// These are the arguments with which programs start a daemon. With any others, daemon.New prepares instead.
	if len(os.Args) == 1 || slices.Contains([]string{"serve", "--config", launch.Command}, os.Args[1]) {
		wire.PrepareGreeting()
	}
}
