// Package watch reports the changes in a tree.
package watch

import (
	"context"
	"errors"
	"io"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Watch follows one tree.
type Watch struct{}

// Open starts a watch.
func Open(*eipv1.WatchOpenParams) (*Watch, error) { return nil, errors.ErrUnsupported }

// Run writes events to w.
func (*Watch) Run(ctx context.Context, w io.Writer) error { return errors.ErrUnsupported }
