//go:build linux

package snapshot

import (
	"context"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"a13n-sandbox/proto/freeze"
)

// Mapped are the files that processes can write through memory. A file counts if its inode or its
// base name is listed, since the number that an overlay shows need not be that of the upper file.
type Mapped struct {
	Inodes []uint64
	Names  []string
}

// Frozen are processes that hold still.
type Frozen struct {
	Mapped Mapped
	// Thaw lets them go on. So does the end of this process, however it comes.
	Thaw func()
}

// Freeze stops the process init and all its descendants. The caller must own their user namespace.
func Freeze(ctx context.Context, init int) (*Frozen, error) {
	frozen, err := freeze.Tree(ctx, init)
	if err != nil {
		return nil, err
	}
	return &Frozen{mappedBy(frozen.Processes), frozen.Thaw}, nil
}

// mappedBy takes a read-only shared mapping too, which mprotect can make writable.
func mappedBy(processes []int) (m Mapped) {
	const permissionsField, inodeField, pathField = 1, 4, 5
	seen := map[string]bool{}
	for _, pid := range processes {
		maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid)) // it may have ended
		for line := range strings.Lines(string(maps)) {
			fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", pathField+1)
			if len(fields) <= pathField || !strings.HasSuffix(fields[permissionsField], "s") {
				continue
			}
			inode, _ := strconv.ParseUint(fields[inodeField], 10, 64)
			name := strings.ReplaceAll(path.Base(fields[pathField]), `\012`, "\n")
			if key := fields[inodeField] + name; !seen[key] {
				seen[key], m.Inodes, m.Names = true, append(m.Inodes, inode), append(m.Names, name)
			}
		}
	}
	return m
}
