// Package history tests the built daemon's steps: alone, and as a native sandbox has it.
package history
