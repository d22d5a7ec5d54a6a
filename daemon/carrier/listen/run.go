package listen

import (
	"context"
	"errors"
	"sync"
)

// Run calls serve, and stop once that has failed or ctx has ended. stop must make serve return.
func Run(ctx context.Context, serve, stop func() error) (err error) {
	var serving sync.WaitGroup
	defer serving.Wait()
	failed := make(chan error, 1)
	serving.Go(func() { failed <- serve() })
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	return errors.Join(err, stop())
}
