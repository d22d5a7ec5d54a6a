package files

import (
	"context"
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/worker/internal/fsmap"
)

// Mkdir creates a directory and, if asked, its missing parents.
func (*Service) Mkdir(ctx context.Context, params *eipv1.FileMkdirParams) (*eipv1.FileMkdirResult, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	path := params.GetPath()
	created, err := makeDirectory(path, params.GetParents())
	if err != nil && (!errors.Is(err, unix.EEXIST) || !params.GetExistOk()) {
		return nil, fsmap.Error("create the directory", path, err)
	}
	status, statErr := stat(path)
	switch {
	case err != nil && (statErr != nil || !isDirectory(status)):
		return nil, conflict("%q exists and is not a directory", path)
	case statErr != nil:
		return nil, unconfirmed(path, statErr)
	}
	return &eipv1.FileMkdirResult{Info: fsmap.Info(path, status), CreatedDirectories: created}, nil
}

// makeDirectory returns how many directories it made, even when it fails.
func makeDirectory(path string, parents bool) (created uint64, err error) {
	mkdir := func() error { return unix.Mkdir(path, 0o777) }
	err = uninterrupted(mkdir)
	if parents && errors.Is(err, unix.ENOENT) && path != "/" {
		// It is no error if another process makes the parent meanwhile.
		if created, err = makeDirectory(filepath.Dir(path), true); err == nil || errors.Is(err, unix.EEXIST) {
			err = uninterrupted(mkdir)
		}
	}
	if err == nil {
		created++
	}
	return created, err
}
