// Package threads sets threads aside for a time when the kernel will give no more.
//
// Threads count towards a container's limit on processes, and the Go runtime
// aborts if it is refused one. But it keeps every thread that falls idle.
package threads

import (
	"runtime"
	"sync"
)

// Reserve returns once there is a thread for each processor, up to so many, and
// for so many system calls that block.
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
