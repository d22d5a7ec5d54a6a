package usertools

import (
	"os"
	"path/filepath"
)

// SystemPath is the PATH of someone who has none.
const SystemPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Path is the user's. It is read at start, since the MCP server then takes a project's .venv/bin out of its own PATH.
var Path = filepath.SplitList(os.Getenv("PATH"))

// EntryIn returns what view calls an absolute entry of Path. A link that is hidden, such as ~/.nix-profile, may lead to what is not.
func EntryIn(view View, entry string) string {
	if resolved := resolveDirectory(entry); resolved != "" && !view.Finds(entry) && view.Finds(resolved) {
		return resolved
	}
	return entry
}

// resolveDirectory returns an absolute path without its links, or "" if it is no directory that can be entered.
func resolveDirectory(path string) string {
	resolved, _ := filepath.EvalSymlinks(path + "/.")
	if _, err := os.Stat(path + "/."); err != nil {
		return ""
	}
	return resolved
}
