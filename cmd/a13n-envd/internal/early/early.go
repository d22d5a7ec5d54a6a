// Package early runs a worker before the rest of the program is initialized.
//
// Go initializes a package once its imports are, and among those that are ready takes the first by
// import path. This module's paths sort first, so this package is initialized directly after what
// a worker needs, and before TLS, HTTP, gRPC and the daemon. A worker must import none of those.
package early

import (
	"fmt"
	"os"

	"a13n-sandbox/session/worker"
)

func init() {
	if !worker.Requested(os.Args[1:]) {
		return
	}
	// Initializers are locked to the main thread, and a locked goroutine pays two thread switches for each wait.
	go func() {
		if err := worker.Run(); err != nil {
			fmt.Fprintln(os.Stderr, "a13n-envd failed:", err)
			os.Exit(1)
		}
		os.Exit(0)
	}()
	select {}
}
