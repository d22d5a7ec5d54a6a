//go:build linux

package native

import (
	"context"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userns"
)

const generationPrefix = "generation-"

// In a generation, beside what the launcher makes.
const (
	processName = "process"
	socketName  = "socket"
	logName     = "log"
	cgroupName  = "cgroup"
	// nextCgroupName is a note that is yet to be renamed.
	nextCgroupName = "cgroup.next"
)

// A generation is one state of a sandbox's files, and the daemon that may run on it.
type generation struct {
	folder folder
	name   string
}

func isGenerationName(name string) bool {
	return strings.HasPrefix(name, generationPrefix) && isFileName(name)
}

func (f folder) newGeneration(m userns.Mapping) (generation, error) {
	g := generation{f, generationPrefix + sandbox.RandomWord()}
	return g, makeFor(m, g.path(""))
}

func (g generation) path(name string) string { return g.folder.path(g.name, name) }

func (g generation) forJob() string { return g.folder.forJob(g.name) }

func (g generation) remove(ctx context.Context, m userns.Mapping) error {
	if err := g.end(ctx); err != nil {
		return err
	}
	return m.RemoveAll(ctx, g.path(""))
}

// atSocket calls use with a path of the socket that is short enough for an address.
func (g generation) atSocket(use func(path string) error) error {
	directory, err := os.OpenFile(g.path(""), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer directory.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", directory.Fd(), socketName))
}
