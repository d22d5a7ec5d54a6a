package confine

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const sshSettings = "/etc/ssh/ssh_config"

// ownSSHSettings covers each file that file includes with a copy that the account owns. ssh refuses an included file that neither root
// nor the user owns, and in a user namespace root's files belong to nobody. It runs inside the view, so it copies nothing hidden.
func (b *builder) ownSSHSettings(file string, seen map[string]bool) error {
	for _, included := range sshIncludes(readRegular(file)) {
		if seen[included] {
			continue
		}
		seen[included] = true
		if err := b.coverWithOwnCopy(included); err != nil {
			return fmt.Errorf("cannot copy %s for ssh: %w", included, err)
		}
		if err := b.ownSSHSettings(included, seen); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) coverWithOwnCopy(file string) error {
	defer b.closeFrom(len(b.open))
	var stat unix.Stat_t
	fd, err := b.lookUp(file, 0)
	if err != nil || unix.Fstat(fd, &stat) != nil || int(stat.Uid) == os.Geteuid() || stat.Mode&0o022 != 0 {
		return nil // ssh accepts or refuses it just as it would outside
	}
	content := readRegular(file)
	if content == nil {
		return nil
	}
	copied, err := b.stageFile(content, 0o444)
	if err != nil {
		return err
	}
	return attach(copied, fd)
}

// readRegular returns nil for what is not a small, readable, regular file.
func readRegular(file string) []byte {
	const maxBytes = 1 << 20
	if info, err := os.Stat(file); err != nil || !info.Mode().IsRegular() || info.Size() > maxBytes {
		return nil
	}
	content, _ := os.ReadFile(file)
	return content
}

// sshIncludes returns the files that the Include lines of a system-wide ssh_config name.
func sshIncludes(settings []byte) (files []string) {
	for line := range strings.Lines(string(settings)) {
		words := strings.Fields(strings.Replace(line, "=", " ", 1))
		if len(words) == 0 || !strings.EqualFold(words[0], "include") {
			continue
		}
		for _, pattern := range words[1:] {
			if pattern = strings.Trim(pattern, `"`); !filepath.IsAbs(pattern) {
				pattern = filepath.Join(filepath.Dir(sshSettings), pattern)
			}
			matches, _ := filepath.Glob(pattern) // a bad pattern is for ssh to report
			files = append(files, matches...)
		}
	}
	return files
}
