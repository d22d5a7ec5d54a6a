// Package routes tests `do --require`, confirmation and the user's configuration, through the built binaries.
package routes
