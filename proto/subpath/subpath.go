// Package subpath decides whether one path lies inside another. It goes by their text, and follows no link.
// The paths are clean, and either both are absolute or neither is. On Windows either separator will do, and a name has slashes.
package subpath

import (
	"path/filepath"
	"strings"
)

// Name returns what path is called in directory, if it is directory or lies in it.
func Name(directory, path string) (name string, isWithin bool) {
	switch directory, path = filepath.ToSlash(directory), filepath.ToSlash(path); directory {
	case path:
		return ".", true
	case ".":
		return path, filepath.IsLocal(path)
	default:
		return strings.CutPrefix(path, strings.TrimSuffix(directory, "/")+"/")
	}
}

// Within reports whether path is directory or lies in it.
func Within(directory, path string) bool {
	_, isWithin := Name(directory, path)
	return isWithin
}
