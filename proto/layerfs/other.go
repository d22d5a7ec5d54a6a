//go:build !linux

package layerfs

// Without overlays, nothing is gained by choosing a place.

func memoryHasAttributes() bool { return true }

func isOnDisk(string) bool { return false }
