package main

import (
	"bytes"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"strings"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

func (b *bench) searchCases() []benchCase {
	const name = "`file.search` of Go's source, "
	return []benchCase{
		{name: name + "a literal", floorName: "ripgrep", target: 1.5, prepare: b.search(eipv1.SearchMode_LITERAL, "ErrUnexpectedEOF")},
		{name: name + "a regex", floorName: "ripgrep", target: 1.5, prepare: b.search(eipv1.SearchMode_REGEX, `func \w+Deadline\(`)},
	}
}

// search prepares to find every match in the Go source tree, as ripgrep does.
func (b *bench) search(mode eipv1.SearchMode_Enum, query string) func() (ours, floor trial, err error) {
	return func() (ours, floor trial, err error) {
		if _, err := exec.LookPath("rg"); err != nil {
			return nil, nil, unavailable("ripgrep is not installed")
		}
		tree, err := b.goSourceTree()
		if err != nil {
			return nil, nil, err
		}
		ripgrep := func() (int, error) {
			lines, err := exec.Command("rg", "--no-config", "--no-ignore", "--line-number", "--regexp", query, tree).Output()
			return bytes.Count(lines, []byte("\n")), err
		}
		want, err := ripgrep()
		if err != nil {
			return nil, nil, fmt.Errorf("rg: %w", err)
		}
		ours = timed(func() error {
			result, err := b.session.FileSearch(b.ctx, &eipv1.FileSearchParams{
				Root: tree, Query: query, Mode: mode, MaxLineLength: 200, MaxResults: new(uint32(math.MaxUint32)),
			})
			if got := len(result.GetMatches()); err == nil && got != want {
				return fmt.Errorf("found %d lines, and ripgrep %d", got, want)
			}
			return err
		})
		floor = timed(func() error {
			_, err := ripgrep()
			return err
		})
		return ours, floor, nil
	}
}

func (b *bench) goSourceTree() (string, error) {
	root, err := exec.Command("go", "env", "GOROOT").Output()
	if err != nil {
		return "", fmt.Errorf("go env: %w", err)
	}
	tree := filepath.Join(strings.TrimSpace(string(root)), "src")
	if _, err := b.session.FileList(b.ctx, &eipv1.FileListParams{Path: tree}); err != nil {
		return "", unavailable("the execution account cannot read the Go source tree: " + err.Error())
	}
	return tree, nil
}
