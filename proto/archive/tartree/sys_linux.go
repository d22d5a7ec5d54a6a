package tartree

import "a13n-sandbox/proto/nofollow"

// NewMountTarget takes over the directory fd. The Target enters no other mount.
func NewMountTarget(fd int) (*Target, error) {
	return newTarget(nofollow.Dir(fd), nofollow.Dir.EnterOnMount)
}
