package config

import "cmp"

const defaultWorkspace = "/workspace"

func (d *draft) historySettings() table {
	history := &d.Daemon.Sessions.History
	return table{
		{key: "history.directory", variable: "HISTORY_DIR", bind: optionalPath().to(&history.Directory),
			help: "Where steps are kept. Without it there is no history"},
		{key: "history.workspace", variable: "HISTORY_WORKSPACE", bind: absolutePath().to(&history.Workspace),
			help: "The directory that steps cover", fallback: defaultWorkspace},
		{key: "history.hook_directory", variable: "HISTORY_HOOK_DIR", bind: optionalPath().to(&history.HookDirectory),
			help: "Where the daemon puts the program by which commands ask for a step. Unless Sessions are confined, it must be /run/a13n-envd"},
	}
}

func (d *draft) settleHistory() error {
	if history := &d.Daemon.Sessions.History; history.Directory != "" {
		history.Workspace = cmp.Or(history.Workspace, defaultWorkspace)
	}
	return nil
}
