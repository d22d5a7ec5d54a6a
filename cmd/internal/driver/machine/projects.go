package machine

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/workspace"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
)

// findings are what must not be seen as it is, by absolute paths of the machine.
type findings struct {
	// replacements has nil for a credential, and otherwise the text to show.
	replacements map[string]*string
	unconfirmed  []string
}

// surveyProjects searches every folder of the user's that the command sees, and shows the Git directories of its projects.
func (s *view) surveyProjects(ctx context.Context) (findings, error) {
	found := findings{replacements: map[string]*string{}}
	for _, directory := range s.foldersToSurvey() {
		project, err := workspace.Survey(ctx, directory, workspace.Options{Include: s.Include})
		if err != nil {
			return found, fmt.Errorf("cannot search %s for credentials: %w", quote.Words(directory), err)
		}
		found.add(project.Folder)
		for _, name := range project.Report.Unconfirmed {
			found.unconfirmed = append(found.unconfirmed, filepath.Join(directory, name))
		}
		for _, git := range project.GitDirectories {
			found.add(git)
			if !slices.Contains(s.projects, directory) || s.payload && !s.narrow || inAny(s.wish.withheld, git.Path) {
				continue
			}
			s.show(s.wish, git.Path)
			if _, mount := s.behind(git.Path); slices.Contains(s.overlays, directory) && s.shows(git.Path) && (mount == nil || mount.GetReadOnly()) {
				s.overlays = append(s.overlays, git.Path)
			}
		}
	}
	return found, nil
}

func (s *view) foldersToSurvey() []string {
	folders := slices.Clone(s.projects)
	for _, project := range s.projects {
		// Outside the homes, the rest of the repository is visible too.
		if top := repositoryAbove(project); top != "" && s.shows(top) && !s.isMounted(top) {
			folders = append(folders, top)
		}
	}
	for _, mount := range s.wish.mounts {
		if s.wish.resolve(mount.GetSource()) != "" {
			folders = append(folders, mount.GetSource())
		}
	}
	slices.Sort(folders)
	return slices.DeleteFunc(slices.Compact(folders), func(folder string) bool { return holdsAny(folder, programDirectories) || isKernels(folder) })
}

func isKernels(folder string) bool { return inAny(kernelDirectories, folder) && isSandboxesOwn(folder) }

func (f findings) add(folder workspace.Folder) {
	for _, name := range folder.Credentials {
		f.replacements[filepath.Join(folder.Path, name)] = nil
	}
	for _, file := range folder.Rewritten {
		if path := filepath.Join(folder.Path, file.Name); !f.has(path) {
			f.replacements[path] = new(strings.ToValidUTF8(string(file.Content), "?"))
		}
	}
}

func (f findings) has(path string) bool {
	_, found := f.replacements[path]
	return found
}

// mask covers each finding wherever the command would see it, and says so. The layout must be complete.
func (s *view) mask(found findings) error {
	var report workspace.Report
	var exposed []string
	for _, path := range slices.Sorted(maps.Keys(found.replacements)) {
		content, before := found.replacements[path], len(s.masks)
		for _, place := range s.placesOf(path) {
			switch _, mount := s.behind(place); {
			case mount.GetSource() == path: // the user has named the file by itself
			case mount != nil && !mount.GetReadOnly():
				exposed = append(exposed, s.shortName(path))
			default:
				s.masks = append(s.masks, &eipv1.Mask{Path: place, Content: content})
			}
		}
		switch {
		case len(s.masks) == before:
		case content == nil:
			report.Credentials = append(report.Credentials, s.shortName(path))
		default:
			report.Rewritten = append(report.Rewritten, s.shortName(path))
		}
	}
	if exposed != nil {
		return fmt.Errorf("--mount: credentials cannot be masked in a writable mount, and there are some in %s: add readonly, "+
			"mount a folder without them, or hand them over with --include PATH", quote.Words(slices.Compact(exposed)...))
	}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(found.unconfirmed))) {
		report.Unconfirmed = append(report.Unconfirmed, s.shortName(path))
	}
	s.noteLeftOut(report)
	return nil
}

// noteLeftOut offers an agent no remedy: only its operator has --include.
func (s *view) noteLeftOut(report workspace.Report) {
	remedy := "--include PATH takes one"
	if s.Narrow {
		remedy = ""
	}
	for _, line := range report.Lines(remedy) {
		if !slices.Contains(s.notes, line) {
			s.note("%s", line)
		}
	}
}

// shortName returns a path as the user would give it to --include.
func (s *view) shortName(path string) string {
	if current := s.wish.current; current != "" && current != "/" && subpath.Within(current, path) {
		return strings.TrimPrefix(path, current+"/")
	}
	return path
}
