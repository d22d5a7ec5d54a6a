package machine

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"a13n-sandbox/cmd/internal/usertools"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// settleEnvironment gives the command the variables that make programs behave as they do outside. --env overrides them.
func (s *view) settleEnvironment(ctx context.Context, ofTools map[string]string) {
	// Not HOME or /tmp if it can be helped: commands expect those to be empty.
	for _, parent := range []string{"/tmp", "/var/tmp", "/dev/shm"} {
		if !s.isMounted(parent) {
			s.furniture = parent + "/.a13n-sandbox"
		}
	}
	variables := usertools.Locale(ctx)
	maps.Copy(variables, ofTools)
	maps.Copy(variables, s.loginVariables())
	variables["PATH"] = s.commandPath()
	if config := s.gitConfig(ctx); config != "" {
		s.furnish("gitconfig", config)
		variables["GIT_CONFIG_SYSTEM"] = s.furniture + "/gitconfig"
	}
	maps.DeleteFunc(variables, func(_, value string) bool { return !utf8.ValidString(value) })
	s.environment = variables

	var searched []string
	for _, entry := range filepath.SplitList(cmp.Or(s.Variables["PATH"], variables["PATH"]) + ":" + usertools.SystemPath) {
		if filepath.IsAbs(entry) && !slices.Contains(searched, entry) {
			searched = append(searched, entry)
		}
	}
	if s.searchPath = strings.Join(searched, ":"); s.Variables["PATH"] == "" {
		s.noteOtherProgram(searched)
	}
}

// loginVariables returns what a login sets. For an account other than the user's, the daemon does that.
func (s *view) loginVariables() map[string]string {
	variables := map[string]string{}
	if s.account.UID == os.Geteuid() {
		variables["USER"], variables["LOGNAME"] = os.Getenv("USER"), os.Getenv("LOGNAME")
		if shell := os.Getenv("SHELL"); filepath.IsAbs(shell) && s.finds(s.wish, shell) {
			variables["SHELL"] = shell
		}
	}
	maps.DeleteFunc(variables, func(_, value string) bool { return value == "" })
	return variables
}

// gitConfig returns what Git lacks without the user's home and account, or "". As the
// system's configuration it is the weakest, and is one of the few that safe.directory is read from.
func (s *view) gitConfig(ctx context.Context) string {
	if len(s.projects) == 0 && len(s.wish.mounts) == 0 {
		return ""
	}
	var config strings.Builder
	if s.account.UID != os.Geteuid() {
		// The check keeps an account from running another's hooks, which in a sandbox gains them nothing.
		config.WriteString("[safe]\n\tdirectory = *\n")
	}
	project := cmp.Or(s.sourceOf(s.directory), s.wish.current, "/")
	if len(s.overlays) > 0 || len(s.wish.mounts) > 0 || repositoryAbove(project) != "" {
		config.WriteString(workspace.AuthorOf(ctx, project).Config())
	}
	if config.Len() == 0 {
		return ""
	}
	return "[include]\n\tpath = /etc/gitconfig\n" + config.String()
}

// repositoryAbove returns the top of the Git working tree that has directory, or "".
func repositoryAbove(directory string) string {
	for _, above := range lineage(directory) {
		if exists(filepath.Join(above, ".git")) {
			return above
		}
	}
	return ""
}

// furnish adds a file to s.furniture. The first of a name stays.
func (s *view) furnish(name, text string) {
	if s.furnishings[name] == "" && utf8.ValidString(name) {
		s.furnishings[name] = text
	}
}

func (s *view) writeFurnishings(ctx context.Context, session *client.Session) error {
	if len(s.furnishings) == 0 {
		return nil
	}
	_, err := session.FileMkdir(ctx, &eipv1.FileMkdirParams{Path: s.furniture})
	for _, name := range slices.Sorted(maps.Keys(s.furnishings)) {
		if text := s.furnishings[name]; err == nil {
			_, err = session.FileWriteText(ctx, &eipv1.FileWriteTextParams{
				Path: s.furniture + "/" + name, Mode: eipv1.WriteMode_CREATE, Text: text, Executable: new(strings.HasPrefix(text, "#!")),
			})
		}
	}
	return err
}
