package mcpserver

import (
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// An effect is what a tool's annotations say of it.
type effect int

const (
	reads effect = 1 << iota
	destroys
	repeatable
	// reachesOut means that it can touch more than this machine.
	reachesOut
)

const runTool, inspectTool = "sandbox_run", "env_inspect"

// A tool is offered only if the policy has its name.
type tool struct {
	name, title, description string
	effect                   effect
	add                      func(*server, *mcp.Server, *mcp.Tool)
}

// tools is no variable, so that other commands do not pay for it.
func tools() []tool {
	return []tool{
		{"sandbox_create", "Create a sandbox", createHelp, reachesOut, handle((*server).create)},
		{"sandbox_list", "List sandboxes", listHelp, reads | repeatable, handle((*server).list)},
		{runTool, "Run a command", runHelp, destroys | reachesOut, handleRun},
		{"sandbox_ask_host", "Ask the user for a host", askHelp, reachesOut, handleAsk},
		{"sandbox_read_file", "Read a file", readFileHelp, reads | repeatable, handle((*server).readFile)},
		{"sandbox_write_file", "Write or edit a file", writeFileHelp, destroys, handle((*server).writeFile)},
		{"sandbox_copy", "Copy in or out", copyHelp, destroys | repeatable, handle((*server).copy)},
		{"sandbox_diff", "Show what has changed", diffHelp, reads | repeatable, handle((*server).diff)},
		{applyTool, "Apply the changes to the host", applyHelp, destroys | repeatable, handle((*server).apply)},
		{"sandbox_log", "List the steps", logHelp, reads | repeatable, handle((*server).log)},
		{"sandbox_undo", "Take back a step", undoHelp, destroys, handle((*server).undo)},
		{"sandbox_fork", "Fork a sandbox", forkHelp, 0, handle((*server).fork)},
		{"sandbox_checkpoint", "Save a checkpoint", checkpointHelp, 0, handle((*server).checkpoint)},
		{"sandbox_rollback", "Go back to a checkpoint", rollbackHelp, destroys | repeatable, handle((*server).rollback)},
		{"sandbox_reset", "Reset a sandbox", resetHelp, destroys | repeatable | reachesOut, handle((*server).reset)},
		{"sandbox_delete", "Delete a sandbox", deleteHelp, destroys | repeatable, handle((*server).delete)},
		{inspectTool, "Inspect the environment", inspectHelp, reads | repeatable, handle((*server).inspect)},
	}
}

func (t tool) describe() *mcp.Tool {
	return &mcp.Tool{Name: t.name, Title: t.title, Description: t.description, Annotations: &mcp.ToolAnnotations{
		Title:           t.title,
		ReadOnlyHint:    t.effect&reads != 0,
		DestructiveHint: new(t.effect&destroys != 0),
		IdempotentHint:  t.effect&repeatable != 0,
		OpenWorldHint:   new(t.effect&reachesOut != 0),
	}}
}
