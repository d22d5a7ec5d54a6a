package client

import (
	"path"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// Argv returns a request to run a program with no shell in between. The program
// is an absolute path, or a bare name to look up in the daemon's search roots.
func Argv(program string, arguments ...string) *eipv1.CommandRequest {
	executable := &eipv1.Executable{Kind: &eipv1.Executable_Name{Name: program}}
	if path.IsAbs(program) {
		executable.Kind = &eipv1.Executable_Path{Path: program}
	}
	argv := &eipv1.ArgvCommand{ExecutableSpec: executable, Arguments: arguments}
	return &eipv1.CommandRequest{Command: &eipv1.Command{Kind: &eipv1.Command_Argv{Argv: argv}}}
}

// Shell returns a request to run a script under a shell profile. With full
// control there is "default", which is /bin/sh, and where Bash exists, "bash".
func Shell(profile, script string) *eipv1.CommandRequest {
	shell := &eipv1.ShellCommand{ProfileId: profile, Script: script}
	return &eipv1.CommandRequest{Command: &eipv1.Command{Kind: &eipv1.Command_Shell{Shell: shell}}}
}
