package mcpserver

import (
	"fmt"

	"a13n-sandbox/cmd/a13n-sandbox/internal/preset"
)

// loadPreset refuses a preset of which the agent could change any file, and so choose what root runs.
// It comes before each build, which reads the files anew.
func (p *policy) loadPreset(ref string) (*preset.Preset, error) {
	return preset.LoadVetted(ref, func(path string) error {
		if p.folders.CanChange(path) {
			return fmt.Errorf("the agent could rewrite %q, which root builds with the network: the operator can move it, or offer its folder with --read-only-folder", path)
		}
		return nil
	})
}
