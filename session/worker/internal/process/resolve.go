package process

import (
	"errors"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/link/linkpb"
)

// resolve checks a plan against the file system, and returns the file to execute.
// Links stay unresolved: a venv's python and a multi-call program depend on the path by which they are run.
func resolve(p *plan, commands *linkpb.Commands) (string, error) {
	if err := CheckDirectory(p.dir); err != nil {
		return "", denied("cwd", "unusable", "cannot work in %q: %v", p.dir, err)
	}
	if filepath.IsAbs(p.executable) {
		if err := checkExecutable(p.executable); err != nil {
			return "", denied("executable_spec", detailOf(err), "cannot run %q: %v", p.executable, err)
		}
		return p.executable, nil
	}
	for _, root := range commands.GetSearchRoots() {
		path := filepath.Join(root, p.executable)
		if checkExecutable(path) == nil && (!commands.GetTrustedRootsOnly() || resolvesInside(root, path)) {
			return path, nil
		}
	}
	return "", denied("executable_spec", detailOf(unix.ENOENT), "the executable %q was not found in %q",
		p.executable, strings.Join(commands.GetSearchRoots(), ":"))
}

// CheckDirectory returns an error if this account cannot use path as a working directory.
func CheckDirectory(path string) error { return unix.Access(path+"/.", unix.X_OK) }

func checkExecutable(path string) error {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return unix.EACCES // as execve would say
	}
	return unix.Access(path, unix.X_OK)
}

func resolvesInside(root, path string) bool {
	root, rootErr := filepath.EvalSymlinks(root)
	path, pathErr := filepath.EvalSymlinks(path)
	return rootErr == nil && pathErr == nil && subpath.Within(root, path)
}

func detailOf(err error) string {
	if errors.Is(err, unix.ENOENT) {
		return "not_found"
	}
	return "not_executable"
}

func denied(field, detail, format string, args ...any) error {
	return wire.Errorf(eipv1.ErrorType_DENIED, format, args...).WithHint(eipv1.RetryHint_AFTER_REFRESH).WithField(field, detail)
}
