// Package egress tests the network policy end to end: real tools in the
// Sessions of a real daemon, against mocks in a closed network namespace.
package egress
