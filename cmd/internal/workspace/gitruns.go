package workspace

import (
	"os"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
)

// RunByGit returns the files and folders that Git runs, or takes settings from, in the working tree at tree.
// The paths are absolute, and may have links in them.
func RunByGit(tree string) (paths []string) {
	if named := readPointer(tree+"/.git", "gitdir: "); named != "" {
		paths = append(paths, absoluteFrom(tree, named))
	}
	r, ok := repositoryOf(tree)
	if !ok {
		return append(paths, tree+"/.git/hooks", tree+"/.git/config")
	}
	paths = append(paths, r.common+"/hooks")
	home := hostpath.Home()
	configs := append([]string{r.common + "/config", r.own + "/config.worktree"}, usersConfigs()...)
	const mostConfigs = 64 // they can include each other
	for i := 0; i < min(len(configs), mostConfigs); i++ {
		for _, line := range readConfig(configs[i]) {
			value := line.value
			if rest, inHome := strings.CutPrefix(value, "~/"); inHome {
				value = hostpath.Join(home, rest)
			}
			switch {
			case line.key == "include.path", line.key == "includeif.path":
				configs = append(configs, absoluteFrom(hostpath.Dir(configs[i]), value))
			case line.key == "core.hookspath":
				paths = append(paths, absoluteFrom(tree, value))
			case holdsCommand(line):
				// Any word of it may be a script of the project's.
				for word := range strings.FieldsSeq(value) {
					if path := absoluteFrom(tree, strings.Trim(word, `"'!;`)); isRegular(path) {
						paths = append(paths, path)
					}
				}
			}
		}
	}
	return append(paths, configs...)
}

// commandKeys are the settings whose value is a command line.
var commandKeys = []string{
	"core.fsmonitor", "core.sshcommand", "core.pager", "core.editor", "core.askpass", "core.gitproxy", "core.alternaterefscommand",
	"filter.clean", "filter.smudge", "filter.process", "diff.external", "diff.command", "diff.textconv", "merge.driver", "hook.command",
	"sequence.editor", "difftool.cmd", "mergetool.cmd", "credential.helper", "gpg.program", "interactive.difffilter",
	"remote.uploadpack", "remote.receivepack",
}

// holdsCommand also takes what starts with !, as an alias for a shell's command does.
func holdsCommand(line configLine) bool {
	return slices.Contains(commandKeys, line.key) || strings.HasPrefix(line.key, "pager.") || strings.HasPrefix(line.value, "!")
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

// harmlessKeys are the settings that a repository from a sandbox keeps. None starts a program, or brings in other settings.
var harmlessKeys = []string{
	"core.repositoryformatversion", "core.bare", "core.filemode", "core.symlinks", "core.ignorecase", "core.precomposeunicode",
	"core.logallrefupdates", "core.autocrlf", "core.eol", "core.sparsecheckout", "core.sparsecheckoutcone",
	"extensions.objectformat", "extensions.refstorage", "extensions.partialclone", "index.sparse", "lfs.repositoryformatversion",
	"remote.url", "remote.fetch", "remote.tagopt", "remote.promisor", "remote.partialclonefilter",
	"branch.remote", "branch.merge", "submodule.url", "submodule.active", "user.name", "user.email",
}

var (
	plainHeader = lazyRegexp(`^\[[A-Za-z]+( "[^"\\[:cntrl:]]*")?\]$`)
	// helperURL is an address for which Git starts a program that the address itself chooses.
	helperURL = lazyRegexp(`^-|^[\w+.-]*::|^[\w+.-]*://`)
	plainURL  = lazyRegexp(`^(https?|ssh|git|file)://`)
)

// HarmlessConfig writes a sandbox's Git configuration anew, with only the settings that run nothing, and names the others.
// worktree returns the value to give core.worktree, or "" to drop it.
func HarmlessConfig(unsafeContent []byte, worktree func(unsafePath string) string) (content []byte, dropped []string) {
	var header, written string
	content = []byte{}
	for _, line := range parseConfig(unsafeContent) {
		if line.header != "" {
			header = strings.TrimLeft(line.header, "\ufeff \t")
		}
		value, keep := line.value, slices.Contains(harmlessKeys, line.key)
		switch line.key {
		case "":
			continue
		case "core.worktree":
			value = worktree(value)
			keep = value != ""
		case "remote.url", "submodule.url", "branch.remote":
			keep = plainURL().MatchString(value) || !helperURL().MatchString(value)
		}
		if !keep || !plainHeader().MatchString(header) || strings.ContainsFunc(value, func(r rune) bool { return r < ' ' }) {
			dropped = append(dropped, line.key)
			continue
		}
		if header != written {
			content, written = append(content, header+"\n"...), header
		}
		_, name, _ := strings.Cut(line.key, ".")
		content = append(content, "\t"+name+` = "`+configEscapes.Replace(value)+"\"\n"...)
	}
	return content, dropped
}
