// Package faults tests what the built binaries do when they are killed, and when
// the machine runs out of something. Each test has its own small disk or cgroup.
package faults
