// Package layerfs tells where the writable layer of an overlay without privileges can lie.
//
// Such an overlay marks a directory that replaces another with an extended attribute, and without
// those it can neither remove nor rename one. A tmpfs has them from Linux 6.6 on.
package layerfs

// FitsInMemory reports whether a tmpfs can hold one.
func FitsInMemory() bool { return memoryHasAttributes() }

// FitsOnDisk reports whether directory is on a disk that can hold one.
func FitsOnDisk(directory string) bool { return isOnDisk(directory) }
