// Package image holds the description of the sandbox image.
package image

import _ "embed"

// Dockerfile is built by a container engine, and by the native driver for its presets.
//
//go:embed Dockerfile
var Dockerfile string
