package store

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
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
		if age := time.Since(time.Unix(status.Ctim.Unix())); err == nil && age >= 0 {
			time.Sleep(clockTick - age)
		}
		return fmt.Sprint(status.Ino, status.Size, status.Mtim.Nano(), status.Ctim.Nano()), err
	}
}

// statFile refuses a pipe, which cannot be read twice.
func statFile(path string) (status unix.Stat_t, _ error) {
	err := unix.Stat(path, &status)
	if err == nil && status.Mode&unix.S_IFMT != unix.S_IFREG {
		err = errors.New("not a regular file")
	}
	if err != nil {
		return status, fmt.Errorf("%s: %w", path, err)
	}
	return status, nil
}
