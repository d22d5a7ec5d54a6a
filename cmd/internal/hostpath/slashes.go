package hostpath

import (
	"os"
	"path/filepath"
	"strings"
)

// Join is filepath.Join, with slashes.
func Join(parts ...string) string { return spell(filepath.Join(parts...)) }

// Dir is filepath.Dir, with slashes.
func Dir(path string) string { return spell(filepath.Dir(path)) }

// Clean is filepath.Clean, with slashes.
func Clean(path string) string { return spell(filepath.Clean(path)) }

// Abs is filepath.Abs, with slashes.
func Abs(path string) (string, error) { return withSlashes(filepath.Abs(path)) }

// Rel is filepath.Rel, with slashes.
func Rel(base, path string) (string, error) { return withSlashes(filepath.Rel(base, path)) }

func withSlashes(path string, err error) (string, error) { return spell(path), err }

// spell also writes a drive's letter as a capital, which editors do not.
func spell(path string) string {
	if drive := filepath.VolumeName(path); len(drive) == len("C:") && drive[1] == ':' {
		path = strings.ToUpper(drive) + path[len(drive):]
	}
	return filepath.ToSlash(path)
}

// IsRoot reports whether a clean, absolute path has no parent.
func IsRoot(path string) bool { return len(path) <= len(filepath.VolumeName(path))+1 }

// Home returns the user's home directory, or "".
func Home() string {
	home, _ := os.UserHomeDir() // only a variable is read
	return spell(home)
}
