package workspace

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// An Author is who a commit is made by. Either field may be empty.
type Author struct{ Name, Email string }

// AuthorOf returns who the user commits as in directory.
func AuthorOf(ctx context.Context, directory string) Author {
	config, err := askGit(ctx, directory, `^(user|author)\.(name|email)$`)
	if err != nil {
		for _, path := range usersConfigs() {
			config = append(config, readConfig(path)...)
		}
		if r, ok := repositoryOf(directory); ok {
			config = append(config, readConfig(r.common+"/config")...)
		}
	}
	return Author{
		Name:  cmp.Or(os.Getenv("GIT_AUTHOR_NAME"), config.get("author.name"), config.get("user.name")),
		Email: cmp.Or(os.Getenv("GIT_AUTHOR_EMAIL"), config.get("author.email"), config.get("user.email"), os.Getenv("EMAIL")),
	}
}

// Config returns the lines that name the author in a Git configuration.
func (a Author) Config() string {
	var config strings.Builder
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", " ")
	for _, setting := range [][2]string{{"name", a.Name}, {"email", a.Email}} {
		if setting[1] != "" {
			fmt.Fprintf(&config, "[user]\n\t%s = \"%s\"\n", setting[0], escape.Replace(strings.ToValidUTF8(setting[1], "?")))
		}
	}
	return config.String()
}

// askGit leaves includeIf and its conditions to the user's Git. Into a pipe, git config runs no program that a setting names.
func askGit(ctx context.Context, directory, keys string) (config gitConfig, err error) {
	// A project's configuration can include a FIFO.
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	out, err := exec.CommandContext(ctx, "git", "-C", directory, "config", "--null", "--get-regexp", keys).Output()
	for setting := range strings.SplitSeq(string(out), "\x00") {
		key, value, _ := strings.Cut(setting, "\n")
		config = append(config, configLine{key: key, value: value})
	}
	return config, err
}
