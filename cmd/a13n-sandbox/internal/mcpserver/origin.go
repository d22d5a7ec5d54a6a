package mcpserver

import (
	"fmt"

	"a13n-sandbox/cmd/internal/preset"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/image/store"
)

// vetOrigin comes before each build of a sandbox's files.
func (p *policy) vetOrigin(spec sandbox.Spec) error {
	if spec.Image != "" {
		return p.vetImage(spec.Image)
	}
	_, err := p.loadPreset(spec.Preset)
	return err
}

// vetImage refuses a file that the agent could replace with a link, and so read any archive of this machine.
func (p *policy) vetImage(text string) error {
	reference, err := store.Parse(text)
	if err == nil && reference.IsFile() && p.folders.CanChange(reference.Location) {
		return fmt.Errorf("the agent could replace the image %q: the operator can move it, or offer its folder with --read-only-folder", reference.Location)
	}
	return err
}

// loadPreset refuses a preset of which the agent could change any file, and so choose what root runs.
func (p *policy) loadPreset(ref string) (*preset.Preset, error) {
	return preset.LoadVetted(ref, func(path string) error {
		if p.folders.CanChange(path) {
			return fmt.Errorf("the agent could rewrite %q, which root builds with the network: the operator can move it, or offer its folder with --read-only-folder", path)
		}
		return nil
	})
}
