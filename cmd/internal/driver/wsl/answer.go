package wsl

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"strings"

	"golang.org/x/text/encoding/unicode"

	"a13n-sandbox/proto/mountinfo"
)

// The codes of wsl.exe that are no mere failure.
const (
	codeNotFound  = "WSL_E_DISTRO_NOT_FOUND"
	codeNoDefault = "WSL_E_DEFAULT_DISTRO_NOT_FOUND"
)

// decode returns the text of wsl.exe, which an old version writes in UTF-16 whatever it is asked, and with no byte order mark.
func decode(output []byte) string {
	if bytes.IndexByte(output, 0) >= 0 {
		output, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Bytes(output) // bad UTF-16 becomes U+FFFD
	}
	return strings.TrimSpace(strings.ToValidUTF8(strings.NewReplacer("\r", "", "\x00", "", "\ufeff", "").Replace(string(output)), "?"))
}

// An exitError is a call of wsl.exe that has failed.
type exitError struct {
	status int
	text   string
	// code is the last part of the one that wsl.exe has printed, or empty. Its other text is translated.
	code string
}

// parseFailure looks at stdout too, since that is where the errors of wsl.exe itself go.
func parseFailure(status int, stdout, stderr []byte) *exitError {
	own := decode(stdout)
	e := &exitError{status: status, text: strings.TrimSpace(own + "\n" + decode(stderr))}
	if _, code, found := strings.Cut(own[strings.LastIndexByte(own, '\n')+1:], "Wsl/"); found {
		e.code = code[strings.LastIndexByte(code, '/')+1:]
	}
	return e
}

func (e *exitError) Error() string {
	if e.text == "" {
		return fmt.Sprint("wsl.exe ended with status ", int32(e.status)) // its own -1 comes as 4294967295
	}
	return fmt.Sprintf("wsl.exe: %.2000s", e.text)
}

func hasCode(err error, code string) bool {
	failure, ok := errors.AsType[*exitError](err)
	return ok && failure.code == code
}

// A distribution is a row of `wsl.exe --list --verbose`.
type distribution struct {
	name, version string
	isDefault     bool
}

// parseList skips the header, which is translated.
func parseList(output []byte) (found []distribution, _ error) {
	_, rows, _ := strings.Cut(decode(output), "\n")
	for row := range strings.Lines(rows) {
		rest, isDefault := strings.CutPrefix(row, "*")
		switch fields := strings.Fields(rest); {
		case len(fields) == 0:
		case len(fields) != 3 || !isName(fields[0]):
			return nil, fmt.Errorf("wsl.exe lists %.200q, which is no distribution", strings.TrimSpace(row))
		default:
			found = append(found, distribution{fields[0], fields[2], isDefault})
		}
	}
	return found, nil
}

// parseDirectory takes what pwd has printed under `--cd directory`. Where WSL has not mounted the drive, that is some other place.
func parseDirectory(output []byte, directory string) (string, error) {
	reached := strings.TrimSuffix(string(output), "\n")
	last := strings.TrimSuffix(path.Base(strings.ReplaceAll(directory, `\`, "/")), ":")
	if !path.IsAbs(reached) || !strings.EqualFold(path.Base(reached), last) {
		return "", fmt.Errorf("the distribution does not have %s, and went to %.200q instead: let it mount that drive", directory, reached)
	}
	return reached, nil
}

// windowsPaths returns where a distribution with that table of mounts has Windows' files, or a way to run its programs.
func windowsPaths(table string) []string {
	paths := []string{"/mnt", "/run/WSL", "/usr/lib/wsl"}
	for mount := range mountinfo.Parse(table) {
		if mount.Kind == "9p" || mount.Kind == "drvfs" || mount.Kind == "virtiofs" {
			paths = append(paths, mount.Point)
		}
	}
	return paths
}
