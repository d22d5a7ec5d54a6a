// Package guest is what the drivers share that bring a daemon into a container or a virtual machine: its settings, and the way to it.
package guest

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"strings"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// HookDirectory is where commands expect the program that asks for a step.
const HookDirectory = "/run/a13n-envd"

// Commands is what an image says about a sandbox's commands. Drivers store its JSON.
type Commands struct {
	Account   envd.Account `json:"account"`
	Directory string       `json:"directory"`
	Env       []string     `json:"env,omitempty"`
}

// CommandsOf takes an image's WORKDIR and ENV. They run as root until the caller sets the Account.
func CommandsOf(workingDirectory string, env []string) Commands {
	return Commands{Directory: path.Join("/", cmp.Or(workingDirectory, sandbox.Workspace)), Env: env}
}

// Paths are the daemon's own in a sandbox.
type Paths struct {
	// State is a directory, and Roots a file with the authorities that a gateway trusts.
	State, Roots string
	// History is a directory, or empty for a daemon that can keep no steps.
	History string
}

// Socket is where the daemon listens.
func (p Paths) Socket() string { return p.State + "/envd.sock" }

// Settings returns those of r's daemon. commands is nil if the image has those settings itself.
func Settings(r sandbox.Record, at Paths, commands *Commands) (s envd.Settings, err error) {
	s = envd.Settings{
		DeviceID: r.ID, Socket: at.Socket(), StateDirectory: at.State, RuntimeDirectory: at.State + "/run",
		KeepsControl: commands == nil, AnyUser: true, Expires: r.Expires,
		LogLevel: "warn", // an audit log may need the room
	}
	if r.KeepsSteps && at.History != "" {
		s.HistoryDirectory, s.HookDirectory = at.History, HookDirectory
	}
	if r.NeedsGateway() {
		s.Egress, s.PrivateRanges, s.PrivateHosts, s.Roots = envd.EgressControlled, r.PrivateRanges, true, at.Roots
	}
	if commands != nil {
		s.Account, s.Directory, s.Environment = &commands.Account, commands.Directory, envd.CommandVariables(commands.Env)
		if r.NeedsGateway() {
			s.Confinement = Confinement()
		}
	}
	if r.Once != nil {
		s.LongestCommand = r.Once.Timeout
		s.Bounds, err = envd.UserBounds()
	}
	return s, err
}

// Confinement confines every Session, and leaves it the image's /run and /tmp in place of empty ones in memory.
func Confinement() *eipv1.Confinement {
	return &eipv1.Confinement{Mounts: []*eipv1.BindMount{{Source: "/run", Destination: "/run"}, {Source: "/tmp", Destination: "/tmp"}}}
}

// ImageFacts tell of a sandbox's image and account, and are none for a preset. commands is nil until the image has been read.
func ImageFacts(spec sandbox.Spec, commands *Commands) []sandbox.Fact {
	if spec.Image == "" {
		return nil
	}
	account := "the image's USER, or else root"
	switch {
	case commands != nil && commands.Account.UID == 0:
		account = "root"
	case commands != nil:
		account = fmt.Sprintf("%d:%d", commands.Account.UID, commands.Account.GID)
	case spec.Home != sandbox.HomeNone:
		account = "one that can use the home mount"
	}
	return []sandbox.Fact{{Subject: "root", Text: fmt.Sprintf("the image %q", spec.Image)}, {Subject: "account", Text: account}}
}

// OwnWords returns a container's log without its audit records.
func OwnWords(log []byte) string {
	var words strings.Builder
	for line := range bytes.Lines(log) {
		if !sandbox.IsAuditRecord(line) {
			words.Write(line)
		}
	}
	return strings.TrimSpace(words.String())
}
