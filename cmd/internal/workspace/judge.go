package workspace

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/nofollow"
)

// maxJudgedBytes is how much of a file the expressions of credentials.txt see.
const maxJudgedBytes = 32 << 10

func (s *Source) isTaken(path string) bool { return s.includes.has(path) || s.tracker.tracks(path) }

// judge withholds a file if it is a credential. Of a link with a credential's name, it withholds the file that it leads to as well.
func (s *Source) judge(directory, base string) {
	rules := rulesFor(directory, base)
	if rules == nil {
		return
	}
	path := hostpath.Join(directory, base)
	if s.includes.has(path) {
		return
	}
	target := realPath(path)
	a, inside := s.areaOf(target)
	if !inside {
		if info, err := os.Stat(path); nameIsEnough(rules) && (err != nil || !info.IsDir()) && !s.tracker.tracks(path) {
			s.withheld[path] = true
		}
		return
	}
	info, err := a.root.Lstat(a.name(target))
	if err != nil || info.IsDir() || isTemplate(filepath.Split(target)) {
		return
	}
	if !nameIsEnough(rules) {
		// What cannot be read now may be readable when it is taken.
		if content, err := readStart(a.open, target, maxJudgedBytes); errors.Is(err, errNotRegular) || err == nil && !contentMatches(rules, content) {
			return
		}
	}
	if s.isTaken(target) {
		return
	}
	s.withheld[target] = true
	s.noteSecret(target)
	if target != path && !s.tracker.tracks(path) {
		s.withheld[path] = true
	}
}

func (s *Source) noteSecret(path string) {
	if stat, err := nofollow.Lstat(path); err == nil {
		s.secret[stat.ID] = stat.Links
	}
}

// isOtherName reports whether path is a hard link to a file that is withheld or rewritten.
func (s *Source) isOtherName(path string, file nofollow.ID) bool {
	return s.secret[file] > 0 && s.rewritten[path] == nil && !s.isTaken(path)
}

// scrub rewrites one of Git's files if there are credentials in it, and likewise the files that a configuration includes.
func (s *Source) scrub(path string, isConfig bool) {
	target := realPath(path)
	a, inside := s.areaOf(target)
	if !inside || s.scrubbed[target] {
		return
	}
	s.scrubbed[target] = true
	content, err := readStart(a.open, target, maxGitFileBytes+1)
	if err != nil {
		return
	} else if len(content) > maxGitFileBytes {
		s.withheld[target] = true
		return
	}
	clean := scrubURLs(content)
	var config gitConfig
	if isConfig {
		config = parseConfig(content)
		clean = scrubConfig(config)
	}
	if !bytes.Equal(clean, content) && !s.isTaken(target) {
		s.rewritten[target] = clean
		s.noteSecret(target)
	}
	for _, line := range config {
		if line.key == "include.path" || line.key == "includeif.path" {
			s.scrub(absoluteFrom(hostpath.Dir(path), line.value), true)
		}
	}
}
