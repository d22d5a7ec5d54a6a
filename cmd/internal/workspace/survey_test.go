package workspace

import (
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryRuleIsWellFormed(t *testing.T) {
	for _, r := range slices.Concat(credentialRules().credentials, credentialRules().templates) {
		pattern := path.Join(r.components...)
		_, err := path.Match(pattern, "")
		require.NoError(t, err, pattern)
		require.Equal(t, strings.ToLower(pattern), pattern)
		require.NotContains(t, pattern, "[", "rule.literal knows only * and ?")
		if r.content != nil {
			require.False(t, r.content().MatchString(""), pattern)
		}
	}
}

func TestCredentialsAreToldFromOrdinaryFiles(t *testing.T) {
	credentials := map[string]string{
		".env": "", "api/.ENV.Local": "", ".envrc": "", ".netrc": "", ".git-credentials": "", "deploy/prod.env": "DB_PASSWORD=x",
		".npmrc": "//registry.test/:_authToken=x", ".pypirc": "[pypi]\r\npassword = x\r\n", "keys/id_ed25519": "", "deploy_key": privateKey,
		"tls/server.pem": "-----BEGIN CERTIFICATE-----\n" + privateKey, "marked.pem": "\ufeff" + privateKey,
		"wide.key":         "\xff\xfe" + strings.Join(strings.Split(privateKey, ""), "\x00"),
		".aws/credentials": "", "shop-0123456789ab.json": `{"private_key": "-----BEGIN PRIVATE KEY-----"}`,
		"infra/terraform.tfstate.backup": "", "infra/.terraform/terraform.tfstate": "", "infra/prod.auto.tfvars": "",
		".venv/pip.conf": "index-url = https://me:x@index.test", "target/.env": "", "config/master.key": "",
		".netrc.bak": "", ".env~": "", "#.env#": "",
		".mcp.json": `{"env": {"API_KEY": "x"}}`, ".cursor/mcp.json": `{"Authorization": "Bearer x"}`, ".vscode/mcp.json": `["postgres://me:x@db.test"]`,
		".claude/settings.local.json": `{"env": {"ANTHROPIC_AUTH_TOKEN": "x"}}`, ".codex/config.toml": `env = { GITHUB_PAT = "x" }`,
	}
	ordinary := map[string]string{
		"web/.mcp.json": `{"env": {"API_KEY": "${KEY}", "TOKEN": ""}, "Authorization": "Bearer ${KEY}"}`, ".claude/settings.json": `{"apiKeyHelper": "./key"}`,
		".env.example": "", ".env.example~": "", ".env.local.sample": "", "terraform.tfvars.example": "", "go.env": "GOFLAGS=-v", "environment.go": "",
		"web/.npmrc": "save-exact=true\n//registry.test/:_authToken=${NPM_TOKEN}\n", "keys/id_ed25519.pub": "", "talk.key": "PK",
		"cacert.pem": "-----BEGIN CERTIFICATE-----\n", "credentials.py": "", "locales/auth.json": `{"password": "Password"}`,
		"old/.env/pyvenv.cfg": "", "old/.env/lib/site-packages/test/key.pem": privateKey, "node_modules/a/test/.env": "",
		"rust/target/CACHEDIR.TAG": "", "rust/target/debug/key.pem": privateKey, "id_parser.go": "const header = `\n" + privateKey,
	}
	project := newHome(t).at("project")
	for _, files := range []map[string]string{credentials, ordinary} {
		for name, content := range files {
			project.write(name, content)
		}
	}
	t.Setenv("PATH", "")
	require.Equal(t, slices.Sorted(maps.Keys(credentials)), project.survey().Credentials)
	require.Equal(t, []string{"credentials"}, project.at(".aws").survey().Credentials)
}

func TestWhatGitTracksIsTaken(t *testing.T) {
	for name, setup := range map[string]string{
		"plain":     "git init -q",
		"SHA-256":   "git init -q --object-format=sha256",
		"version 4": "git init -q; git config index.version 4",
		"split":     "git init -q; git config core.splitIndex true; git config splitIndex.maxPercentChange 100",
		"elsewhere": "git init -q --separate-git-dir ../elsewhere",
	} {
		t.Run(name, func(t *testing.T) {
			project := newHome(t).at("project")
			project.sh(setup + `; mkdir sub nested; touch $(seq -f .a%g 200) .env .env.once sub/.env sub/.env.local nested/.env
				git add .a* .env .env.once sub/.env nested/.env; git commit -qm first
				if git config core.splitIndex; then git update-index --split-index; fi
				git rm -q --cached .env.once; touch .env.new later; git add .env.new; git add -N later; echo edited >.env
				cd nested; git init -q; touch .envrc; git add .envrc`)
			t.Setenv("PATH", "")
			require.Equal(t, []string{".env.once", "nested/.env", "sub/.env.local"}, project.survey().Credentials)
			require.Equal(t, []string{".env.local"}, project.at("sub").survey().Credentials)
		})
	}
}

func TestOnlyTheOwnersRepositoryTracksAFile(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	project := newHome(t).repository("project")
	project.sh("touch .env; git add .env; chown -R 4100 .")
	require.Empty(t, project.survey().Credentials)
	project.sh("chown -R 4200 .git")
	require.Equal(t, []string{".env"}, project.survey().Credentials)
}

func TestIncludeTakesPathsAndPatterns(t *testing.T) {
	home := newHome(t)
	project := home.at("project")
	project.sh("mkdir -p a/b '[id]'; touch .env a/.env a/b/x.tfvars '[id]/.env'")
	t.Chdir(home.path)
	all := project.survey().Credentials
	for include, taken := range map[string][]string{
		".env": {".env"}, "./a/.env": {"a/.env"}, "project/.env": {".env"}, project.path + "/.env": {".env"}, "[id]/.env": {"[id]/.env"},
		"a/": {"a/.env", "a/b/x.tfvars"}, "*.tfvars": {"a/b/x.tfvars"}, "*/.env": {"a/.env", "[id]/.env"}, "*": all, ".": all, "other": nil,
	} {
		require.ElementsMatch(t, all, append(project.survey(include).Credentials, taken...), include)
	}
	_, err := Survey(t.Context(), project.path, Options{Include: []string{"["}})
	require.ErrorContains(t, err, `--include "[": syntax error`)
}

func TestALinkBringsNoCredentialIn(t *testing.T) {
	project := newHome(t).at("project")
	project.sh(`mkdir a b c node_modules; echo 1 >.env; ln .env notes; ln .env node_modules/hidden; ln -s .env alias
		echo 2 >production; ln -s ../production a/.env; ln -s ../../.gitconfig b/.env; touch c/.env.example; ln -s .env.example c/.env`)
	require.Equal(t, []string{".env", "a/.env", "b/.env", "node_modules/hidden", "notes", "production"}, project.survey().Credentials)
	require.Equal(t, []string{"b/.env"}, project.survey(".env", "a/.env").Credentials)
}

func TestGitsFilesLoseOnlyTheirCredentials(t *testing.T) {
	project := newHome(t).repository("project")
	project.write(".git/config", strings.ReplaceAll(project.read(".git/config")+`[core]
	ignorecase
	askPass = /bin/ask
	fsmonitor = touch ran
[remote "origin"] url = https://me:TOKEN@git.test/a.git ; was https://TOKEN@git.test
	pushurl = ssh://git@git.test/a@b.git
	url = https://git.test/a.git?private_token=TOKEN
[url "https://TOKEN@git.test/"]
	insteadOf = git@git.test:
[http "https://git.test/"] ExtraHeader = "AUTHORIZATION: \
basic TOKEN"
	#extraheader = TOKEN
	proxy = me:TOKEN@proxy.test:8080
	postBuffer = 5
[credential]
	helper = "!f() { echo password=TOKEN; }; f"
[include]
	path = ../local.inc
`, "TOKEN", token))
	project.write("local.inc", "[github]\r\n\ttoken = "+token+"\r\n")
	project.sh("git -c core.fsmonitor= update-ref -m 'pull https://" + token + "@git.test/a.git main' refs/heads/pulled HEAD; rm -f ran")
	survey := project.survey()
	require.Equal(t, []string{".git/config", ".git/logs/refs/heads/pulled", "local.inc"}, survey.Report.Rewritten)
	require.Equal(t, []string{"local.inc"}, project.survey(".git").Report.Rewritten)
	AuthorOf(t.Context(), project.path)
	require.NoFileExists(t, project.at("ran").path)
	for _, file := range survey.Rewritten {
		require.NotContains(t, string(file.Content), token)
		project.write(file.Name, string(file.Content))
	}
	require.Contains(t, project.sh("git config --local --includes --list"), `core.ignorecase
core.askpass=/bin/ask
core.fsmonitor=touch ran
remote.origin.url=https://git.test/a.git
remote.origin.pushurl=ssh://git@git.test/a@b.git
remote.origin.url=https://git.test/a.git?private_token=
url.https://git.test/.insteadof=git@git.test:
http.https://git.test/.postbuffer=5
include.path=../local.inc
`)
}

func TestOnlyAGitDirectoryThatNamesTheProjectIsShown(t *testing.T) {
	home := newHome(t)
	home.repository("library")
	main := home.repository("main")
	main.sh("git submodule -q add ../library; git commit -qm second; git worktree add -q ../side; git remote add origin https://" + token + "@git.test")

	side := home.at("side").survey()
	require.Len(t, side.GitDirectories, 1)
	require.Equal(t, main.path+"/.git", side.GitDirectories[0].Path)
	require.Equal(t, "config", side.GitDirectories[0].Rewritten[0].Name)
	require.Equal(t, []Folder{{Path: main.path + "/.git/modules/library"}}, main.at("library").survey().GitDirectories)
	require.Empty(t, main.survey().GitDirectories)

	for name, forgery := range map[string]string{
		"repository": "echo gitdir: ../main/.git >.git",
		"link":       "ln -s ../main/.git .git",
		"worktree":   "cp ../side/.git .git",
		"same file":  "ln -s ../side/.git .git",
		"submodule":  "echo gitdir: ../main/.git/modules/library >.git",
		"commondir":  "mkdir own; cp ../main/.git/HEAD own; echo ../../main/.git >own/commondir; echo $PWD/.git >own/gitdir; echo gitdir: own >.git",
		"borrowed":   "git clone -q --shared ../library .",
	} {
		home.at(name).sh(forgery)
		survey := home.at(name).survey()
		require.Empty(t, survey.GitDirectories, name)
		require.Len(t, survey.Report.Unconfirmed, 1, name)
	}
	home.at("keys").sh("mkdir ../.ssh; echo $PWD/.git >../.ssh/gitdir; echo gitdir: ../.ssh >.git; mkdir sub; mkfifo sub/.git")
	require.Empty(t, home.at("keys").survey().GitDirectories)
}

func TestTheAuthorIsTheUsers(t *testing.T) {
	home := newHome(t)
	project, work := home.repository("project"), home.repository("work")
	home.write("work.inc", "[user]\nemail = ada@work.test\n")
	home.sh("git config --global includeIf.gitdir:~/work/.path work.inc")
	require.Equal(t, Author{`Ada "L" King`, "ada@work.test"}, AuthorOf(t.Context(), work.path))
	t.Setenv("PATH", "")
	require.Equal(t, Author{`Ada "L" King`, "ada@example.test"}, AuthorOf(t.Context(), project.path))
}
