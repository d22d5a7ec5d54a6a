// Package warm has the shortest commands prepare their calls on another processor, while the packages after it are initialized.
// It imports little, so that it comes directly after package wire.
package warm

import (
	"os"

	"a13n-sandbox/proto/wire"
)

func init() {
	if len(os.Args) > 1 && (os.Args[1] == "do" || os.Args[1] == "exec") {
		wire.PrepareSession()
	}
}
