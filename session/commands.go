package session

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"a13n-sandbox/identity"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/session/internal/confine"
	"a13n-sandbox/session/internal/link/linkpb"
)

const (
	defaultPath     = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	fullScriptBytes = 1 << 20
)

// shells returns the profiles in force.
func (c Commands) shells() []Shell {
	if !c.FullControl {
		return c.Shells
	}
	shells := []Shell{{ID: "default", DisplayName: "POSIX shell", Executable: "/bin/sh", Arguments: []string{"-c"}, MaxScriptBytes: fullScriptBytes}}
	for _, bash := range []string{"/bin/bash", "/usr/bin/bash", "/usr/local/bin/bash"} {
		if _, err := os.Stat(bash); err == nil {
			return append(shells, Shell{
				ID: "bash", DisplayName: "Bash", Executable: bash, Arguments: []string{"-c"}, MaxScriptBytes: fullScriptBytes, AllowLogin: true,
			})
		}
	}
	return shells
}

// environment returns what a Session's commands start with.
func (o *Options) environment(b Boundary, workingDirectory string) identity.Environment {
	account := b.account
	env := o.inherited(b, workingDirectory)
	maps.Copy(env, o.Commands.Environment)
	if account != nil && account.UID != o.Execution.UID {
		env.SetAccount(account) // a HOME in the settings is meant for the Device's own account
	}
	return env
}

// inherited returns the part of the daemon's environment that a Session's commands get.
func (o *Options) inherited(b Boundary, workingDirectory string) identity.Environment {
	unprivileged := o.rootOf(b) != confine.WritableRoot
	if !unprivileged && b.Network != eipv1.EgressMode_CONTROLLED {
		return identity.Inherit(os.Environ(), b.account)
	}
	// The daemon's other variables may be credentials, or name a proxy that the Session cannot reach.
	kept := []string{"TMPDIR=/tmp", "HOME=" + workingDirectory}
	for _, name := range append([]string{"PATH", "LANG", "LC_ALL", "LC_CTYPE", "TERM", "COLORTERM"}, o.Commands.PublicVariables...) {
		if value, ok := os.LookupEnv(name); ok {
			kept = append(kept, name+"="+value)
		}
	}
	env := identity.Inherit(kept, b.account)
	if unprivileged {
		env["HOME"] = confine.Home
	}
	return env
}

// forWorker returns the link message that tells a worker what it may run.
func (c Commands) forWorker(shells []Shell, env identity.Environment) *linkpb.Commands {
	commands := &linkpb.Commands{SearchRoots: c.TrustedRoots, TrustedRootsOnly: !c.FullControl}
	if c.FullControl {
		env["PATH"] = cmp.Or(env["PATH"], defaultPath)
		commands.SearchRoots = slices.DeleteFunc(filepath.SplitList(env["PATH"]), func(dir string) bool { return !filepath.IsAbs(dir) })
	}
	commands.Environment = env.Entries()
	for _, shell := range shells {
		commands.Shells = append(commands.Shells, &linkpb.Shell{
			Id:             shell.ID,
			Executable:     shell.Executable,
			Arguments:      shell.Arguments,
			SearchRoots:    shell.SearchRoots,
			Environment:    shell.Environment,
			MaxScriptBytes: shell.MaxScriptBytes,
			AllowLogin:     shell.AllowLogin,
			Posix:          c.FullControl,
		})
	}
	return commands
}

func describeShells(shells []Shell) []*eipv1.ShellProfile {
	var profiles []*eipv1.ShellProfile
	for _, shell := range shells {
		profiles = append(profiles, &eipv1.ShellProfile{
			ProfileId:         shell.ID,
			DisplayName:       shell.DisplayName,
			SupportsLoginMode: shell.AllowLogin,
			MaxScriptBytes:    shell.MaxScriptBytes,
		})
	}
	return profiles
}
