// Package handoff passes a small message on without waking a thread that has nothing to do.
// Such wake-ups cost a small call more than all of its work.
//
// Go's runtime wakes a spare thread whenever one goroutine readies another, although the first is usually about to sleep.
// A [Waker] and a [Runner] go through the network poller instead, which runs the second goroutine on the first one's thread.
// The runtime also wakes its monitor thread at the first system call after a pause, in case that call blocks.
// A [File] avoids that by making raw system calls where they cannot block.
//
// The cost is that no thread polls the network while the second goroutine runs.
// If it blocks in a system call, the next message may wait for the runtime to notice, which takes some 10 ms.
// If it only computes, and neither allocates much nor starts a goroutine, that message waits until it has finished.
// So this package is for code that knows what runs next, which a library such as the Go client does not.
package handoff
