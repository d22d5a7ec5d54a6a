// Package overlay carries the changes in a Session's overlays to another Session.
package overlay

import (
	"context"
	"errors"
	"io"
	"os"
)

// A Layer is one overlay.
type Layer struct {
	Path  string
	Upper *os.File
}

// Export writes the changes in layers to w.
func Export(ctx context.Context, w io.Writer, layers []Layer) error { return errors.ErrUnsupported }

// Import applies the changes in r.
func Import(ctx context.Context, r io.Reader, layers []Layer) error { return errors.ErrUnsupported }
