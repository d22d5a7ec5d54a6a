// Package e2e tests the built binaries from outside, as a Host or a person would use them.
package e2e
