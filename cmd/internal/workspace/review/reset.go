package review

import (
	"context"
	"os"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
)

// Reset is [sandbox.Sandbox.Reset], and then removes the earlier bases, unless a checkpoint could lead back to one.
func Reset(ctx context.Context, s *sandbox.Sandbox, project string, furnish sandbox.Furnish) error {
	earlier, _ := os.ReadDir(string(s.Folder())) // a sandbox need not have one
	if err := s.Reset(ctx, project, furnish); err != nil {
		return err
	}
	if checkpoints, err := s.Checkpoints(ctx); err != nil || len(checkpoints) > 0 {
		return nil
	}
	for _, e := range earlier {
		if isOurs(e.Name()) {
			_ = os.Remove(s.Folder().Path(e.Name())) // else it goes with the sandbox
		}
	}
	return nil
}

func isOurs(name string) bool {
	return slices.ContainsFunc([]string{basePrefix, startPrefix, applicationsPrefix}, func(prefix string) bool { return strings.HasPrefix(name, prefix) }) ||
		strings.HasSuffix(name, packSuffix) || strings.HasSuffix(name, indexSuffix)
}
