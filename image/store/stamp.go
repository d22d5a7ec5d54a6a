package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"a13n-sandbox/proto/nofollow"
)

// clockTick is more than the steps in which a kernel's file times advance.
const clockTick = 20 * time.Millisecond

// stamp is cheap, and changes whenever the image does. A registry's is empty.
func (r Reference) stamp(ctx context.Context, engine string) (string, error) {
	switch r.Kind {
	case Registry, Anonymous:
		return "", nil
	case Daemon:
		var id strings.Builder
		err := runEngine(ctx, engine, &id, "image", "inspect", "--format", "{{.Id}}", r.Location)
		return strings.TrimSpace(id.String()), err
	case Layout:
		index := filepath.Join(r.Location, "index.json")
		if _, err := statFile(index); err != nil {
			return "", fmt.Errorf("it is no OCI layout: %w", err)
		}
		content, err := os.ReadFile(index)
		return digestOf(content), err
	default:
		status, err := statFile(r.Location)
		// A write in the tick of the last one would leave the stamp as it is, so the file is read only after that tick.
		if age := time.Since(status.Changed); err == nil && age >= 0 {
			time.Sleep(clockTick - age)
		}
		return fmt.Sprint(status.ID.Number, status.Size, status.Modified.UnixNano(), status.Changed.UnixNano()), err
	}
}

// statFile refuses a pipe, which cannot be read twice.
func statFile(path string) (status nofollow.Stat, _ error) {
	reached, err := filepath.EvalSymlinks(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	} else if err == nil {
		status, err = nofollow.Lstat(reached)
	}
	if _, missing := os.Stat(path); missing == nil && !status.IsRegular() { // /dev/stdin may lead to no path
		err = errors.New("not a regular file")
	}
	if err != nil {
		return status, fmt.Errorf("%s: %w", path, err)
	}
	return status, nil
}
