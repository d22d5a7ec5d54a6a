//go:build !linux

package wire

import "io"

func mapRing() []byte { return make([]byte, ringBytes) }

func unmapRing([]byte) {}

func lend(_ io.Writer, data []byte) (rest []byte) { return data }
