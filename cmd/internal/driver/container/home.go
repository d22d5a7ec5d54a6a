package container

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"

	"a13n-sandbox/cmd/internal/sandbox"
)

// checkReadable tries the mount, since an engine that maps IDs or lies on another machine may give the home to nobody.
func (p *place) checkReadable(ctx context.Context, session *client.Session) error {
	if _, err := session.FileList(ctx, &eipv1.FileListParams{Path: sandbox.HomePath, MaxResults: new(uint32(1))}); err != nil {
		return fmt.Errorf("commands cannot read %q as %s mounts it, as happens when it maps user IDs: %w", p.HomeDirectory, p.driver.engine.Name(), err)
	}
	return nil
}

// checkReadOnly asks the kernel, because older engines leave the mounts below a read-only one writable.
func checkReadOnly(ctx context.Context, session *client.Session) error {
	const plenty = 1 << 16
	mounts, err := session.FileReadText(ctx, &eipv1.FileReadTextParams{Path: "/proc/self/mountinfo", LineLimit: plenty, MaxLineLength: plenty})
	if err == nil && mounts.GetHasMore() {
		err = errors.New("there are too many mounts")
	}
	if err != nil {
		return fmt.Errorf("check that the home directory is read-only: %w", err)
	}
	return checkHomeMounts(mounts.GetText())
}

func checkHomeMounts(mountinfo string) error {
	const pointField, optionsField = 4, 5
	mounted := false
	for line := range strings.Lines(mountinfo) {
		fields := strings.Split(line, " ") // the kernel lets other spaces into names
		if len(fields) <= optionsField || !subpath.Within(sandbox.HomePath, fields[pointField]) {
			continue
		}
		if mounted = true; !slices.Contains(strings.Split(fields[optionsField], ","), "ro") {
			return fmt.Errorf("the engine left %s writable: a mount below the home directory is read-only only from Docker 25 and Linux 5.12 on", fields[pointField])
		}
	}
	if !mounted {
		return fmt.Errorf("the home directory is not mounted at %s", sandbox.HomePath)
	}
	return nil
}
