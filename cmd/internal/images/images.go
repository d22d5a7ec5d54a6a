// Package images opens the user's image store, which unpacks in a user namespace.
package images

import (
	"context"
	"io"
	"os"
	"path/filepath"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userns"
	"a13n-sandbox/image/store"
)

// Open touches nothing yet. The store uses only the directory "images" of dataDirectory.
func Open(dataDirectory string, m userns.Mapping) *store.Store {
	return store.Open(filepath.Join(dataDirectory, "images"), namespace{m})
}

// Pulling returns the Options by which ctx's Observer hears of a download. engine is the user's setting.
func Pulling(ctx context.Context, engine string) store.Options {
	options := store.Options{Engine: engine}
	if download := sandbox.ObserverOf(ctx).Download; download != nil {
		options.Progress = func(name string, size int64) store.Meter { return download(name, size) }
	}
	return options
}

type namespace struct{ userns.Mapping }

var unpack = userns.Register("unpack", func(struct{}, []*os.File) (struct{}, error) {
	return struct{}{}, store.Unpack(os.Stdin)
})

func (n namespace) Unpack(ctx context.Context, directory string, layer io.Reader, lock *os.File) error {
	_, err := unpack.Run(ctx, n.Mapping, struct{}{}, userns.Options{Dir: directory, Stdin: layer, Files: []*os.File{lock}})
	return err
}

// Settle checks a reference, and spells it so that it means the same in any directory. The host image passes as a registry's.
func Settle(text string) (string, error) {
	reference, err := store.Parse(text)
	if err != nil || !reference.IsFile() {
		return text, err
	}
	return reference.String(), nil
}
