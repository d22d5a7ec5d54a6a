package drivers

import (
	"context"

	"a13n-sandbox/cmd/internal/images"
	"a13n-sandbox/cmd/internal/preset"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
)

// A storeUser is a driver whose sandboxes lie on images of the store.
type storeUser interface {
	ImagesInUse(ctx context.Context) (ids []string, _ error)
}

// ImagesInUse returns the IDs of the store's images that a sandbox or a checkpoint needs.
func ImagesInUse(ctx context.Context) (ids []string, _ error) {
	config, err := userconfig.Load()
	if err != nil {
		return nil, err
	}
	for _, driver := range all(config) {
		if user, ok := driver.(storeUser); ok {
			used, err := user.ImagesInUse(ctx)
			if err != nil {
				return nil, err
			}
			ids = append(ids, used...)
		}
	}
	return ids, nil
}

// SettleRoot makes the path of a preset or an image absolute: a reset in another directory must find the same file.
func SettleRoot(spec *sandbox.Spec) (err error) {
	if spec.Preset != "" {
		loaded, err := preset.Load(spec.Preset)
		if err != nil {
			return err
		}
		spec.Preset = loaded.Ref()
	}
	if spec.Image != "" {
		spec.Image, err = images.Settle(spec.Image)
	}
	return err
}
