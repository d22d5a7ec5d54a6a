// Package steer tests network, allow, deny, approve and audit with the built programs, in a closed network of mocks.
package steer
