// Package handoff passes a small message on without waking a thread that has
// nothing to do. Such wake-ups cost a small call more than all of its work.
//
// Go's runtime wakes a spare thread whenever one goroutine readies another,
// although the first is usually about to sleep. A [Bell] and a [Crew] go through
// the network poller instead, which runs the second on the thread that the first
// leaves. The runtime also wakes its monitor thread at the first system call
// after a pause, in case that call blocks. A [File] makes the calls that cannot
// block without telling it.
//
// The price: the thread in question was the one that watched the network. If the
// goroutine that it runs blocks in a system call, the next message may wait for
// the runtime to notice, which takes some 10 ms. If it only computes, and neither
// allocates much nor starts a goroutine, that message waits until it has done.
// So this is for code that knows what runs next, which a library such as the Go
// client does not.
package handoff
