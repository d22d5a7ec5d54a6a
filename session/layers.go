package session

import (
	"errors"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"a13n-sandbox/proto/owntree"
	"a13n-sandbox/session/internal/link/linkpb"
)

// An overlay marks a directory that replaces another with an extended attribute, and without those it can
// neither remove nor rename one. A tmpfs has them from Linux 6.6 on. Before that, the layers go on a disk.

const trialAttribute = "user.a13n.trial"

var memoryHasAttributes = sync.OnceValue(func() bool {
	fd, err := unix.MemfdCreate("trial", unix.MFD_CLOEXEC)
	if err != nil {
		return true
	}
	defer unix.Close(fd)
	return !errors.Is(unix.Fsetxattr(fd, trialAttribute, nil, 0), unix.ENOTSUP)
})

// diskFilesystems can hold a writable layer.
var diskFilesystems = []uint32{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC}

// A layerDirectory holds the writable layers of one Session. It is empty if they are in memory.
type layerDirectory string

// placeLayers settles where the overlays of jail, which may be nil, keep their changes. The caller removes the result.
func placeLayers(jail *linkpb.Jail, spoolDirectory string) (_ layerDirectory, err error) {
	if !slices.ContainsFunc(jail.GetMounts(), func(m *linkpb.Mount) bool { return m.GetKind() == linkpb.Mount_OVERLAY }) {
		return "", nil
	}
	var filesystem unix.Statfs_t
	switch {
	case memoryHasAttributes():
		jail.ReportsRenames = true
	case unix.Statfs(spoolDirectory, &filesystem) == nil && slices.Contains(diskFilesystems, uint32(filesystem.Type)):
		jail.ReportsRenames = true
		jail.LayerDirectory, err = os.MkdirTemp(spoolDirectory, "layers-")
	}
	return layerDirectory(jail.GetLayerDirectory()), err
}

func (d layerDirectory) remove() error {
	if d == "" {
		return nil
	}
	return owntree.Remove(string(d))
}
