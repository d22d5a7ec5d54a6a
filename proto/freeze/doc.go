// Package freeze holds a tree of processes still, on Linux.
//
// It stops them as their tracer. Unlike SIGSTOP, that does not show to a shell or any other parent, and it ends
// with the process that froze them, however that ends. Unlike a freezer, it needs no cgroup.
package freeze
