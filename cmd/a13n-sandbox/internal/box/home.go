package box

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"a13n-sandbox/proto/client"
)

// checkReadOnly asks the kernel, because older engines leave the mounts below a read-only one writable.
func checkReadOnly(ctx context.Context, session *client.Session) error {
	var mounts strings.Builder
	if _, err := session.Run(ctx, client.Argv("cat", "/proc/self/mountinfo"), client.Streams{Stdout: &mounts}); err != nil {
		return fmt.Errorf("check that the home directory is read-only: %w", err)
	}
	if below, found := writableInHome(mounts.String()); found {
		return fmt.Errorf("the engine left %q of the home directory writable, since it is a mount of its own: that takes Docker 25 and Linux 5.12", below)
	}
	return nil
}

func writableInHome(mountinfo string) (below string, found bool) {
	const pointField, optionsField = 4, 5
	for line := range strings.Lines(mountinfo) {
		fields := strings.Fields(line)
		if len(fields) <= optionsField || slices.Contains(strings.Split(fields[optionsField], ","), "ro") {
			continue
		}
		if below, found := strings.CutPrefix(fields[pointField]+"/", HomePath+"/"); found {
			return "./" + below, true
		}
	}
	return "", false
}
