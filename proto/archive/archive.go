// Package archive copies a file or a tree as one tar stream.
package archive

import (
	"context"
	"errors"
	"io"
)

// Pack writes the file or tree at path to w.
func Pack(ctx context.Context, w io.Writer, path string) error { return errors.ErrUnsupported }

// Unpack writes the entries of r into directory.
func Unpack(ctx context.Context, r io.Reader, directory string) error { return errors.ErrUnsupported }
