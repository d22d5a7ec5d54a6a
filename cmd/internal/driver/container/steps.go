package container

import (
	"context"
	"fmt"
	"io"
	"strings"

	"a13n-sandbox/cmd/internal/guest"
)

// A sandbox that keeps steps has two more volumes, which no checkpoint or export includes.
const (
	// historyVolume lies in no other, since an engine may refuse a copy to any path below a read-only one.
	historyVolume    = "/.a13n-history"
	historyDirectory = historyVolume + "/steps"
	hookVolume       = guest.HookDirectory
)

func (p *place) stepVolumes() []string {
	if !p.KeepsSteps {
		return nil
	}
	return []string{"type=volume,destination=" + historyVolume, "type=volume,destination=" + hookVolume}
}

// takeSteps copies the history of another container, which may be running, to p's, which has never run.
func (p *place) takeSteps(ctx context.Context, from string) error {
	d := p.driver
	err := d.feed(ctx, func(to io.Writer) error { return d.engine.Pipe(ctx, nil, to, "cp", from+":"+historyDirectory, "-") }, "cp", "-", p.container+":"+historyVolume)
	if err == nil || isMissingFile(err) {
		return nil
	}
	return fmt.Errorf("copy the steps: %w", err)
}

// isMissingFile knows Docker's words and Podman's.
func isMissingFile(err error) bool {
	said := strings.ToLower(err.Error())
	return strings.Contains(said, "could not find the file") || strings.Contains(said, "could not be found") || strings.Contains(said, "no such container:path")
}
