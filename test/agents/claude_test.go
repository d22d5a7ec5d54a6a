//go:build linux

package agents

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/mockmodel"
	"a13n-sandbox/test/internal/users"
)

// On an image, a user with one UID is root, for whom Claude Code would refuse its flag.
func TestClaudeCodeAsksNothingWithOneUID(t *testing.T) {
	t.Parallel()
	debian := os.Getenv("SANDBOX_TEST_DEBIAN")
	if debian == "" {
		harness.Lacks(t, "SANDBOX_TEST_DEBIAN")
	}
	d := newDeveloper(t, users.Single)
	d.write(".config/a13n-sandbox/agents/claude.toml", `extends = "claude"
install.script = 'cd "$PREFIX/bin"; /usr/lib/apt/apt-helper -o APT::Sandbox::User=root download-file http://files.test/claude claude; chmod +x claude'
install.hosts = ["files.test"]`)
	script := model.Script("sk-ant-api03-",
		mockmodel.Call{Tool: "Write", Input: map[string]string{"file_path": "/workspace/added.txt", "content": "new\n"}, AfterSideRequest: true},
		mockmodel.Call{Shell: "id -u >>added.txt; false"})
	d.set("ANTHROPIC_API_KEY=" + script.Key)
	d.onTerminal("run", "--name", name, "--image", "tar:"+debian, "claude", "--", prompt)
	awaitResults(t, script, 2)
	require.Equal(t, "new\n0\n", d.Sh(name, "cat added.txt"))
	steps := d.toolSteps()
	require.Len(t, steps, 2, d.Run("log"))
	require.Regexp(t, "^Write: .*added.txt", steps[0].Label)
	require.Equal(t, "Bash: id -u >>added.txt; false", steps[1].Label, "a call that fails is a step too")
}

func TestWithoutHooksEachTurnIsAStep(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t, users.Range).withAgents()
	script := model.Script("sk-ant-api03-", mockmodel.Call{Shell: "touch one"}, mockmodel.Call{Shell: "touch two"})
	d.set("ANTHROPIC_API_KEY=" + script.Key)
	d.Run(start("claude", "--settings", `{"disableAllHooks": true}`, "-p", prompt)...)
	require.Equal(t, []step{
		{Cause: "turn", Sample: []change{{"/workspace/one", "created"}}},
		{Cause: "turn", Sample: []change{{"/workspace/two", "created"}}},
	}, withoutLabels(d.steps()[1:]))
}

func withoutLabels(steps []step) []step {
	for i := range steps {
		steps[i].Label = ""
	}
	return steps
}

// describeTree prints every entry of the workspace with its mode, and then every file's hash.
const describeTree = `find . -printf '%p %y %m %l\n' | sort; find . -type f -exec sha256sum {} + | sort`

func TestUndoRestoresTheTreeWhileClaudeCodeGoesOn(t *testing.T) {
	t.Parallel()
	d := newDeveloper(t, users.Range).withAgents()
	d.write("project/package.json", `{"name": "project", "version": "1.0.0"}`)
	npm.publish("greeting", "1.0.0", "", map[string]string{"index.js": "console.log('hello')"})
	var before, damaged string
	pauses, resume := make(chan struct{}), make(chan struct{})
	pause := func() {
		select {
		case pauses <- struct{}{}:
			<-resume
		case <-t.Context().Done():
		}
	}
	script := model.Script("sk-ant-api03-",
		mockmodel.Call{Shell: "rm -rf src .git", Before: pause},
		mockmodel.Call{Shell: "npm install --no-audit greeting && node -e 'require(`greeting`)'"},
		mockmodel.Call{Shell: "cat src/main.txt; git --no-optional-locks log --format=%s", Before: pause})
	d.set("ANTHROPIC_API_KEY=" + script.Key)
	defer close(resume)

	var output []byte
	ended := make(chan error, 1)
	go func() {
		var err error
		output, err = d.Command(start("claude", "-p", prompt)...).CombinedOutput()
		ended <- err
	}()
	whilePaused := func(work func()) {
		select {
		case <-pauses:
			work()
			resume <- struct{}{}
		case err := <-ended:
			require.FailNow(t, "the agent ended early", "%v\n%s", err, output)
		}
	}
	whilePaused(func() { before = d.Sh(name, describeTree) })
	whilePaused(func() {
		damaged = d.Sh(name, describeTree)
		require.Regexp(t, `(?s)Bash: rm -rf src \.git.*- src/.*Bash: npm install.*\+ node_modules/.*reached .*registry\.npmjs\.org`, d.Run("log"))
		d.Run("undo")
		d.Run("undo")
		require.Equal(t, before, d.Sh(name, describeTree))
	})
	require.NoError(t, <-ended, "%s", output)
	require.NotContains(t, damaged, "src/main.txt")
	require.Contains(t, script.Results()[1], "hello")
	require.Contains(t, script.Results()[2], "first\nStart")
}
