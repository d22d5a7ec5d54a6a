// Package native tests, through the built CLI, what only the native driver does.
package native
