// Package hostinfo describes the machine that the daemon runs on.
package hostinfo

import (
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// The schema's limits, in characters.
const maxText, maxArchitecture = 256, 64

// headBytes is enough of /proc/cpuinfo for the first processor's model.
// The kernel generates the file as it is read, and all of it is slow on a large machine.
const headBytes = 1024

// Describe returns what can be learned of this machine. The rest stays empty.
func Describe() *eipv1.SystemInfo {
	var kernel unix.Utsname
	_ = unix.Uname(&kernel) // fails only for a bad address
	return describe(os.DirFS("/"), unix.ByteSliceToString(kernel.Release[:]), unix.ByteSliceToString(kernel.Machine[:]))
}

func describe(root fs.FS, release, machine string) *eipv1.SystemInfo {
	osRelease := head(root, "etc/os-release", 4*headBytes)
	if osRelease == "" {
		osRelease = head(root, "usr/lib/os-release", 4*headBytes)
	}
	return &eipv1.SystemInfo{
		Os:            eipv1.OperatingSystem_LINUX,
		OsVersion:     fit(unquote(field(osRelease, "PRETTY_NAME", "=")), maxText),
		KernelVersion: fit(release, maxText),
		Architecture:  fit(machine, maxArchitecture),
		CpuModel:      fit(field(head(root, "proc/cpuinfo", headBytes), "model name", ":"), maxText),
	}
}

// head returns up to n bytes from the start of a file.
func head(root fs.FS, name string, n int) string {
	file, err := root.Open(name)
	if err != nil {
		return ""
	}
	defer file.Close()
	content := make([]byte, n)
	n, _ = io.ReadFull(file, content) // a shorter file is fine
	return string(content[:n])
}

// field returns the value on the first line that has this name before separator.
func field(text, name, separator string) string {
	for line := range strings.Lines(text) {
		if key, value, _ := strings.Cut(line, separator); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// unquote undoes the shell quoting that os-release uses.
func unquote(value string) string {
	if len(value) < 2 || value[0] != value[len(value)-1] {
		return value
	}
	switch inner := value[1 : len(value)-1]; value[0] {
	case '\'':
		return inner
	case '"':
		return strings.NewReplacer(`\\`, `\`, `\"`, `"`, `\$`, `$`, "\\`", "`").Replace(inner)
	default:
		return value
	}
}

// fit makes text valid UTF-8 of at most n characters, none of them a control.
func fit(text string, n int) string {
	var kept []rune
	for _, r := range text {
		if len(kept) < n && !unicode.IsControl(r) {
			kept = append(kept, r)
		}
	}
	return string(kept)
}
