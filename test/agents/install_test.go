//go:build linux

package agents

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/mockmodel"
	"a13n-sandbox/test/internal/users"
)

// publishAgent adds a package whose program prints the version, and where it was installed.
func publishAgent(name, version, postinstall string) {
	npm.publish(name, version, fmt.Sprintf(`, "bin": {%q: "cli.js"}, "scripts": {"postinstall": %q}`, name, postinstall+"; ls /workspace >seen"), map[string]string{
		"cli.js": fmt.Sprintf("#!/usr/bin/env node\nconsole.log(%q, process.env.BY_CACHED_NODE ?? '', process.argv.slice(2).join(' '))", version),
	})
}

func TestAMissingAgentIsInstalledOnce(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t, users.Range).withAgents()
	d.write(".config/a13n-sandbox/agents/parrot.toml", "program = 'parrot'\nflags = ['--bold']\ninstall.npm = 'parrot@latest'\n")
	in := func(sandbox string) []string { return []string{"run", "--name", sandbox, "parrot", "--", "hello"} }

	// The first install is killed while its script runs.
	publishAgent("parrot", "0.9.0", "node -e \"fetch('https://registry.npmjs.org/parrot-is-installing')\"; sleep 600")
	killed := d.Command(in("first")...)
	require.NoError(t, killed.Start())
	harness.Until(t, "the script runs", func() bool { return len(world.HeardOf("parrot-is-installing")) > 0 })
	require.NoError(t, killed.Process.Kill())
	require.Error(t, killed.Wait())

	publishAgent("parrot", "1.0.0", "touch "+d.Home+"/escaped")
	var starts sync.WaitGroup
	for _, sandbox := range []string{"first", "second"} {
		starts.Go(func() {
			output, err := d.Command(in(sandbox)...).CombinedOutput()
			assert.NoError(t, err)
			assert.Contains(t, string(output), "1.0.0  --bold hello")
		})
	}
	starts.Wait()
	require.Len(t, world.HeardOf("parrot/-/1.0.0.tgz"), 1)
	require.NoFileExists(t, filepath.Join(d.Home, "escaped"))
	require.NotContains(t, d.Sh("first", "cat /mnt/agents/parrot*/current/lib/node_modules/parrot/seen"), "src", "the installer has no project")
	require.Contains(t, d.Fail("exec", "first", "--", "sh", "-c", "touch /mnt/agents/x"), "Read-only")

	publishAgent("parrot", "2.0.0", "true")
	require.Contains(t, d.Run(in("first")...), "1.0.0")
	d.Run("agents", "update", "parrot")
	require.Contains(t, d.Run(in("first")...), "2.0.0")

	d.Run("agents", "update", "parrot")
	npm.withdraw("parrot")
	output, err := d.Command(in("second")...).CombinedOutput()
	require.NoError(t, err)
	require.Regexp(t, `(?s)update failed.*404.*2\.0\.0`, string(output))
}

func TestAnAgentGetsANodeThatIsNewEnough(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t, users.Single)
	d.write(".config/a13n-sandbox/config.toml", fmt.Sprintf("tools = [%q]\n", realNode))
	d.write(".local/bin/node", "#!/bin/sh\necho v16.20.2\n")
	d.outside("chmod +x ~/.local/bin/node")
	d.addToPath(d.Home + "/.local/bin")
	d.write(".config/a13n-sandbox/agents/modern.toml", "program = 'modern'\nnode = '22.19'\ninstall.npm = 'modern@latest'\n")
	publishAgent("modern", "1.0.0", "true")
	require.Contains(t, d.Fail(start("modern")...), "needs Node 22.19 or later")

	npm.publish("node-linux-"+strings.Replace(runtime.GOARCH, "amd64", "x64", 1), "22.24.0", "", map[string]string{
		"bin/node": fmt.Sprintf("#!/bin/sh\nBY_CACHED_NODE=cached exec %s/bin/node \"$@\"\n", realNode),
	})
	npm.publish("npm", "10.9.11", "", map[string]string{"bin/npm-cli.js": fmt.Sprintf("#!/usr/bin/env node\nrequire(%q)\n", realNode+"/bin/npm")})
	require.Contains(t, d.Run(start("modern")...), "1.0.0 cached")
	require.Equal(t, "v16.20.2\n", d.Sh(name, "node --version"), "the project keeps its own")
}

func TestTheUsersOwnAgentIsFoundWithoutItsLogin(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t, users.Range)
	d.set("ANTHROPIC_API_KEY=sk-ant-api03-unused")
	d.addToPath(d.Home + "/.local/bin")
	secrets := []string{".claude/.credentials.json", ".claude/history.jsonl", ".claude/projects/p/talk.jsonl", ".claude/skills/mine/.env", ".ssh/id_rsa", "notes/diary.md"}
	for _, secret := range secrets {
		d.write(secret, "TOKEN=private-to-the-user\n")
	}
	d.write(".local/share/claude/versions/2.0.0", "#!/bin/sh\necho own claude\n")
	d.write(".opencode/bin/opencode", "#!/bin/sh\necho own opencode\n")
	d.write("dotfiles/CLAUDE.md", "instructions\n")
	d.write("dotfiles/linked/SKILL.md", "linked skill\n")
	d.write(".claude/skills/mine/SKILL.md", "own skill\n")
	d.outside(`cd; mkdir .local/bin; chmod +x .local/share/claude/versions/* .opencode/bin/*
		ln -s ~/.local/share/claude/versions/2.0.0 .local/bin/claude
		ln -s ~/dotfiles/CLAUDE.md .claude/; ln -s ~/dotfiles/linked ~/.ssh ~/.claude/history.jsonl .claude/skills/
		ln -s ~/.ssh/id_rsa ~/notes/diary.md ../../.credentials.json .claude/skills/mine/; ln -s ~/notes/diary.md dotfiles/linked/`)

	output, err := d.Command(start("claude")...).CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "own claude")
	require.Contains(t, string(output), "skills/.ssh", "what stays behind is named")
	require.Equal(t, "instructions\nlinked skill\nown skill\n", d.Sh(name, "cd ~/.claude; cat CLAUDE.md skills/*/SKILL.md"))
	require.Empty(t, d.Sh(name, "grep -Rs private-to-the-user ~/ "+d.Home+" || true"))
	require.Contains(t, d.Run(start("opencode")...), "own opencode")
}

func TestALoginServesEverySandboxAndStaysOutside(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t, users.Range).withAgents()
	require.Regexp(t, `(?s)ANTHROPIC_API_KEY.*setup-token.*a13n-sandbox login claude`, d.Fail(start("claude", "-p", prompt)...))
	login := func(token string) {
		cmd := d.Command("login", "claude")
		cmd.Stdin = strings.NewReader(token + "\r\n")
		output, err := cmd.CombinedOutput()
		require.NoError(t, err, "%s", output)
		require.NotContains(t, string(output), token)
	}
	first := model.Script("sk-ant-oat01-")
	login(first.Key)
	file := filepath.Join(d.Data(), "logins", "CLAUDE_CODE_OAUTH_TOKEN.json")
	info, err := os.Stat(file)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
	require.Contains(t, d.Run(start("claude", "-p", "Remember the lighthouse")...), mockmodel.Done)
	d.Sh(name, `sed -i 's/^{/{"theme": "mine",/' ~/.claude/settings.json`)

	// A later start has a new token, and the agent's conversation and settings.
	second := model.Script("sk-ant-oat01-")
	login(second.Key)
	require.Contains(t, d.Run(start("claude", "--continue", "-p", prompt)...), mockmodel.Done)
	require.True(t, slices.ContainsFunc(second.Requests(), func(r mockmodel.Request) bool { return strings.Contains(r.Body, "Remember the lighthouse") }))
	settings := d.Sh(name, "cat ~/.claude/settings.json")
	require.Contains(t, settings, `"mine"`)
	require.Equal(t, 2, strings.Count(settings, "/run/a13n-envd/step"), "each hook is there once")

	d.Run("stop", name)
	require.Contains(t, d.Sh(name, "echo $CLAUDE_CODE_OAUTH_TOKEN"), "sk-ant-oat01-a13n_")
	d.Run("create", "nosy", "--image=host", "--home-mount=ro", "--yes")
	require.Empty(t, d.Sh("nosy", "grep -rls sk-ant-oat /mnt/home || true"))
	require.Empty(t, d.Run("do", "--mount", "type=bind,source="+filepath.Dir(d.Data())+",destination=/tmp/share,readonly", "--",
		"/bin/sh", "-c", "test -d /tmp/share/a13n-sandbox && { /bin/grep -ls sk-ant-oat /tmp/share/*/logins/* || true; }"))
	d.Run("logout", "claude")
	require.NoFileExists(t, file)

	// The sandbox does not insist on the key that it was made with.
	d.Run("stop", name)
	require.Equal(t, "\n", d.Sh(name, "echo $CLAUDE_CODE_OAUTH_TOKEN"))
	d.set("ANTHROPIC_API_KEY=" + model.Script("sk-ant-api03-").Key)
	require.Contains(t, d.Run(start("claude", "-p", prompt)...), mockmodel.Done)
}
