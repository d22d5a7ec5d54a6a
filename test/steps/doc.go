// Package steps tests log, undo and redo with the built programs, and a plain script as the agent.
package steps
