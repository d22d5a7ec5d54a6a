// Package firstgc puts off a process's first garbage collection.
//
// Start-up allocates a little over the 4 MiB at which that would come, and little of it is garbage.
// The first collection also sets up the collector, with a sixth of the page faults of a short life.
package firstgc

import (
	"os"
	"runtime"
	"runtime/debug"
)

// Delay has it come at 8 MiB, and the later ones as usual. It leaves a GOGC of the user's alone.
func Delay() {
	if os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(200)
	runtime.AddCleanup(new(*int), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
