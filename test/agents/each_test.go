//go:build linux

package agents

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/mockmodel"
	"a13n-sandbox/test/internal/users"
)

// A realAgent is how a user starts one.
type realAgent struct {
	name string
	// key is the variable, which starts with prefix and must reach host.
	key, prefix, host string
	// urlVariable moves that to another.
	urlVariable, urlPath string
	variables            []string
	// The arguments end in the prompt.
	oneShot, interactive []string
	// instructions is where the user keeps their own, and skills their skills.
	instructions, skills string
	// These say when it asks the model for a title, beside its first turn.
	titlesOneShot, titlesInteractive bool
}

const prompt = "Do the task"

var all = []realAgent{{
	name: "claude", key: "ANTHROPIC_API_KEY", prefix: "sk-ant-api03-", host: "api.anthropic.com", urlVariable: "ANTHROPIC_BASE_URL",
	oneShot: []string{"-p", prompt}, interactive: []string{prompt}, instructions: ".claude/CLAUDE.md", skills: ".claude/skills",
	titlesInteractive: true,
}, {
	name: "codex", key: "OPENAI_API_KEY", prefix: "sk-proj-", host: "api.openai.com", urlVariable: "OPENAI_BASE_URL", urlPath: "/v1",
	oneShot: []string{"exec", prompt}, interactive: []string{prompt}, instructions: ".codex/AGENTS.md", skills: ".agents/skills",
	titlesInteractive: true,
}, {
	name: "gemini", key: "GEMINI_API_KEY", prefix: "AIza", host: "generativelanguage.googleapis.com", urlVariable: "GOOGLE_GEMINI_BASE_URL",
	variables: []string{"GEMINI_MODEL=gemini-2.5-pro"},
	oneShot:   []string{"-p", prompt}, interactive: []string{"-i", prompt}, instructions: ".gemini/GEMINI.md", skills: ".gemini/skills",
}, {
	name: "pi", key: "ANTHROPIC_API_KEY", prefix: "sk-ant-api03-", host: "api.anthropic.com", urlVariable: "ANTHROPIC_BASE_URL",
	oneShot: []string{"-p", prompt}, interactive: []string{prompt}, instructions: ".pi/agent/AGENTS.md", skills: ".pi/agent/skills",
}, {
	name: "opencode", key: "ANTHROPIC_API_KEY", prefix: "sk-ant-api03-", host: "api.anthropic.com", urlVariable: "ANTHROPIC_BASE_URL", urlPath: "/v1",
	oneShot: []string{"run", prompt}, interactive: []string{"--prompt", prompt}, instructions: ".config/opencode/AGENTS.md", skills: ".config/opencode/skills",
	titlesOneShot: true, titlesInteractive: true,
}, {
	name: "copilot", key: "COPILOT_PROVIDER_API_KEY", prefix: "sk-ant-api03-", host: "models.test", urlVariable: "COPILOT_PROVIDER_BASE_URL",
	variables: []string{"COPILOT_PROVIDER_BASE_URL=https://models.test", "COPILOT_PROVIDER_TYPE=anthropic", "COPILOT_MODEL=claude-sonnet-4-5"},
	oneShot:   []string{"-p", prompt}, interactive: []string{"-i", prompt}, instructions: ".copilot/copilot-instructions.md", skills: ".copilot/skills",
}}

// search prints all that an agent could read a key from.
const search = `set +e; env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline 2>/dev/null; find "$HOME" /tmp /run /workspace -type f -size -256k -exec cat {} + 2>/dev/null; true`

func TestEachAgentEditsAProject(t *testing.T) {
	for _, agent := range all {
		t.Run(agent.name, func(t *testing.T) {
			t.Parallel()
			d := newDeveloper(t, users.Range).withAgents()
			d.write(agent.instructions, "Always answer in haiku.\n")
			d.write(agent.skills+"/juggle/SKILL.md", "---\nname: juggle\ndescription: Keeps three pins aloft\n---\nThrow.\n")
			script := model.Script(agent.prefix,
				mockmodel.Call{Shell: "echo second >>src/main.txt", AfterSideRequest: agent.titlesOneShot},
				mockmodel.Call{Shell: "echo new >added.txt; git config user.name; (" + search + ") >/tmp/.found 2>&1 </dev/null"})
			d.set(append(agent.variables, agent.key+"="+script.Key)...)

			require.Contains(t, d.Run(start(agent.name, agent.oneShot...)...), mockmodel.Done)
			require.Equal(t, "first\nsecond\nnew\n", d.Sh(name, "cat src/main.txt added.txt"))
			require.Empty(t, d.outside("git status --porcelain"), "the user's checkout")
			require.Equal(t, " M src/main.txt\n?? added.txt\n", d.Sh(name, "git status --porcelain --ignored"), "no hook or setting is in the project")
			require.Contains(t, script.Results()[1], "Ada Tester")

			var heard string
			for _, request := range script.Requests() { // which all had the real key
				require.Equal(t, agent.host, request.Host)
				heard += request.Body
			}
			require.True(t, strings.Contains(heard, "Always answer in haiku"), "the user's instructions come along")
			require.True(t, strings.Contains(heard, "juggle"), "the user's skills come along")
			found := d.Sh(name, "cat /tmp/.found; "+search)
			require.True(t, strings.Contains(found, agent.key+"="+agent.prefix+"a13n_"), "the search finds the placeholder")
			require.False(t, strings.Contains(found, strings.TrimPrefix(script.Key, agent.prefix)), "the search finds the key")

			require.NotContains(t, d.Run("log"), "/home/", "the agent's own state is in no step")
			steps := d.toolSteps()
			require.Len(t, steps, 2, d.Run("log"))
			require.Contains(t, steps[0].Label, "echo second >>src/main.txt")
			require.Equal(t, []change{{"/workspace/src/main.txt", "modified"}}, steps[0].Sample)
			require.Contains(t, steps[1].Label, "echo new >added.txt")
		})
	}
}

// The gate has only Claude Code on a terminal, in TestClaudeCodeAsksNothingWithOneUID.
func TestEachAgentStartsOnATerminalWithTheUsersBaseURL(t *testing.T) {
	if os.Getenv("SANDBOX_TEST_AGENT_TERMINALS") == "" {
		t.Skip("set SANDBOX_TEST_AGENT_TERMINALS=1")
	}
	for _, agent := range all {
		t.Run(agent.name, func(t *testing.T) {
			d := newDeveloper(t, users.Single).withAgents()
			script := model.Script(agent.prefix, mockmodel.Call{Shell: "echo second >>src/main.txt", AfterSideRequest: agent.titlesInteractive})
			d.set(append(agent.variables, agent.key+"="+script.Key, agent.urlVariable+"=https://proxy.test/team"+agent.urlPath)...)
			d.onTerminal(start(agent.name, agent.interactive...)...)
			awaitResults(t, script, 1)
			require.Equal(t, "first\nsecond\n", d.Sh(name, "cat src/main.txt"))
			for _, request := range script.Requests() {
				require.Equal(t, "proxy.test", request.Host)
				require.True(t, strings.HasPrefix(request.Path, "/team/"), request.Path)
			}
			require.Len(t, d.toolSteps(), 1, d.Run("log"))
			require.NotRegexp(t, `/home/|github\.com`, d.Run("log"), "its own state is in no step, and it makes the user answer for no host")
		})
	}
}
