// Package threads starts threads in advance, in case the kernel later refuses new ones.
//
// Threads count towards a container's limit on processes, and the Go runtime aborts if it is refused one.
// But it keeps every thread that falls idle.
package threads

import (
	"runtime"
	"sync"
)

// Reserve returns once the runtime has min(GOMAXPROCS, processors) threads, and blocking more for system calls that block.
func Reserve(processors, blocking int) {
	count := min(runtime.GOMAXPROCS(0), processors) + blocking
	var holding, done sync.WaitGroup
	holding.Add(count)
	for range count {
		done.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			holding.Done()
			holding.Wait()
		})
	}
	done.Wait()
}
