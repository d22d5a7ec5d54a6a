package wsl

import (
	"fmt"
	"path"
	"strings"

	"a13n-sandbox/cmd/internal/wincmd"
)

const listLine = "--list --verbose"

// In a distribution. The sandboxes lie apart from those of an a13n-sandbox that is used there, whose locks are others.
const (
	topDirectory      = "/var/lib/a13n-sandbox-wsl"
	programsDirectory = topDirectory + "/programs"
	locksDirectory    = topDirectory + "/locks"
)

// exitNotInstalled is the status of a script that does not find its program.
const exitNotInstalled = 75

// Each script gets what varies as arguments, from $0 on.
const (
	// asRootScript drops the variables that WSL has taken from Windows, whose PATH leads into the drives.
	asRootScript = `test -x "$0" || exit 75; exec env -i HOME=/root XDG_DATA_HOME=` + topDirectory +
		` PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$0" "$@"`
	asUserScript = `test -x "$0" || exit 75; exec "$0" "$@"`
	// installScript saves its input as the program $0, unless that has other than $1 bytes. A release that is still in use is installed again.
	installScript = `umask 022; mkdir -p "${0%/*}"; part=$0.$$; trap 'rm -f "$part"' EXIT; cat >"$part"; ` +
		`test "$(wc -c <"$part")" -eq "$1"; chmod 755 "$part"; mv -f "$part" "$0"; ` +
		`find ` + programsDirectory + ` -mindepth 1 -maxdepth 1 -mtime +30 -exec rm -rf {} +`
)

// An invocation is a program to run in a distribution.
type invocation struct {
	distribution string
	asRoot       bool
	// directory is a path of Windows. Empty is the distribution's root.
	directory string
	argv      []string
}

// line returns what wsl.exe is given. It reads its options from the raw line, and only argv in the usual way.
func (i invocation) line() (string, error) {
	if !isName(i.distribution) { // which cannot be quoted: the quotes would be part of it
		return "", fmt.Errorf("%q is no name for a distribution", i.distribution)
	}
	line := "-d " + i.distribution
	if i.asRoot {
		line += " -u root"
	}
	// Anything else would count as a path of Linux, and a command whose directory is missing there runs elsewhere.
	isAbsolute := strings.HasPrefix(i.directory, `\\`) || len(i.directory) > 2 && i.directory[1:3] == `:\` && isName(i.directory[:1])
	switch {
	case i.directory == "":
		line += " --cd /"
	case !isAbsolute || strings.Contains(i.directory, `"`):
		return "", fmt.Errorf("%q is no absolute path of Windows", i.directory)
	default:
		line += ` --cd "` + i.directory + `"` // it knows no escapes
	}
	line += " --exec " + wincmd.Join(i.argv...)
	return line, wincmd.CheckText(line)
}

func isName(name string) bool {
	const longest = 256
	return name != "" && len(name) <= longest && !strings.ContainsFunc(name, func(r rune) bool {
		return (r < 'a' || r > 'z') && (r < 'A' || r > 'Z') && (r < '0' || r > '9') && !strings.ContainsRune("._-", r)
	})
}

func (p programs) path(name string) string { return path.Join(programsDirectory, p.stamp, name) }

// asRoot runs the CLI for Linux on the sandboxes that the distribution keeps for Windows.
func (p programs) asRoot(distribution string, arguments ...string) invocation {
	return invocation{distribution: distribution, asRoot: true, argv: append([]string{"sh", "-c", asRootScript, p.path(cliName)}, arguments...)}
}

// asUser runs the bridge in a login shell of the distribution's own user.
func (p programs) asUser(distribution, directory string) invocation {
	return invocation{distribution: distribution, directory: directory, argv: []string{"sh", "-lc", asUserScript, p.path(cliName), BridgeCommand}}
}

func (p programs) installing(distribution, name string, size int64) invocation {
	return invocation{distribution: distribution, asRoot: true, argv: []string{"sh", "-ec", installScript, p.path(name), fmt.Sprint(size)}}
}
