package drivers

import (
	"context"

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
