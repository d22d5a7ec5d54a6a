//go:build !linux

package client

import "os"

// enlargePipe does nothing: only Linux lets a pipe's size be chosen.
func enlargePipe(*os.File) {}
