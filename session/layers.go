package session

import (
	"os"
	"slices"

	"a13n-sandbox/proto/layerfs"
	"a13n-sandbox/proto/owntree"
	"a13n-sandbox/session/internal/link/linkpb"
)

// A layerDirectory is the path that holds one Session's writable layers, or "" if they are in memory.
type layerDirectory string

// placeLayers settles where the overlays of jail, which may be nil, keep their changes. The caller removes the result.
func placeLayers(jail *linkpb.Jail, spoolDirectory string) (_ layerDirectory, err error) {
	if !slices.ContainsFunc(jail.GetMounts(), func(m *linkpb.Mount) bool { return m.GetKind() == linkpb.Mount_OVERLAY }) {
		return "", nil
	}
	if !layerfs.FitsInMemory() {
		if !layerfs.FitsOnDisk(spoolDirectory) {
			return "", nil
		}
		jail.LayerDirectory, err = os.MkdirTemp(spoolDirectory, "layers-")
	}
	jail.ReportsRenames = jail.GetReportsRenames() || slices.ContainsFunc(jail.GetMounts(), mayNeedLifts)
	return layerDirectory(jail.GetLayerDirectory()), err
}

// mayNeedLifts reports whether m is an overlay whose source may have a directory in it.
// If no mount is, as with a tool's shims, the Session's renames need not wait for the daemon.
func mayNeedLifts(m *linkpb.Mount) bool {
	if m.GetKind() != linkpb.Mount_OVERLAY {
		return false
	}
	entries, err := os.ReadDir(m.GetSource())
	return err != nil || slices.ContainsFunc(entries, os.DirEntry.IsDir)
}

func (d layerDirectory) remove() error {
	if d == "" {
		return nil
	}
	return owntree.Remove(string(d))
}
