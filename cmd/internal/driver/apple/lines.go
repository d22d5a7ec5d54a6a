package apple

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"strconv"
	"strings"

	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/sandbox"
)

// A machine's directory has these two. The first is shared read-only, which the Mac enforces.
const (
	bootName = "boot"
	keptName = "kept"

	daemonName = "a13n-envd"
	entryName  = "entry.json"
	rootsName  = "ca-certificates.crt"
	stepsName  = "steps"
)

// repository is on a host that cannot exist, so that an image which has gone is never pulled from a stranger.
const repository = "a13n-sandbox.invalid/"

// A word tells a machine or a checkpoint from all others. No image can foresee it, and put a link at a path that has it.
type word string

func newWord() word { return word(sandbox.RandomWord()) }

func (w word) isValid() bool {
	return len(w) == 16 && strings.Trim(string(w), "abcdefghijklmnopqrstuvwxyz0123456789") == ""
}

// container fits the 63 characters that a name may have.
func (w word) container(name string) string {
	return "a13n-" + sandbox.HostName(name) + "-" + string(w)
}

// image names the one that the machine starts from, if that is a checkpoint.
func (w word) image() string { return repository + "checkpoint:" + string(w) }

// boot is where the machine has its daemon. It and state lie at the top, so that a command cannot rename a parent of theirs.
func (w word) boot() string { return "/.a13n-" + string(w) }

// state is hidden from commands. The shares are mounted below it.
func (w word) state() string { return w.boot() + "-state" }

func (w word) daemon() string { return w.boot() + "/" + daemonName }

func (w word) paths() guest.Paths {
	return guest.Paths{State: w.state(), Roots: w.boot() + "/" + rootsName, History: w.state() + "/" + keptName + "/" + stepsName}
}

// A blueprint is the whole of what a virtual machine is given.
type blueprint struct {
	sandbox.Record
	word     word
	commands guest.Commands
	image    string
	// isFresh says that image is no checkpoint.
	isFresh bool
	// directory is the machine's own, on the Mac.
	directory string
	// hidden are paths in the home.
	hidden []string
	// The Mac's memory and CPUs stand in for a limit that is lifted, since the program's default is 1 GiB and 4.
	allMemoryBytes, allCPUs uint64
}

// A share is a directory of the Mac's.
type share struct {
	launch.Share
	directory  string
	isReadOnly bool
}

// shares are those that commands get.
func (b blueprint) shares() (shares []share) {
	if b.Home != sandbox.HomeNone {
		shares = append(shares, share{launch.Share{Source: b.word.state() + "/home", Target: sandbox.HomePath, Hidden: b.hidden}, b.HomeDirectory, b.Home == sandbox.HomeReadOnly})
	}
	if b.AgentCache != "" {
		shares = append(shares, share{launch.Share{Source: b.word.state() + "/agents", Target: sandbox.AgentsPath}, b.AgentCache, true})
	}
	return shares
}

// createArguments never have --ssh, and no variable that the program would fill in from the user's.
func (b blueprint) createArguments() []string {
	arguments := []string{
		"create", "--name", b.word.container(b.Name),
		// A label's value cannot hold "=".
		"-l", "a13n-sandbox.name=" + base64.RawURLEncoding.EncodeToString([]byte(b.Name)), "-l", "a13n-sandbox.id=" + b.ID,
		"-m", fmt.Sprint(cmp.Or(b.MemoryBytes, b.allMemoryBytes)>>20, "M"), "-c", strconv.FormatUint(cmp.Or(b.Millicores/1000, b.allCPUs), 10),
		// For the daemon, which confines every Session, and for the firewall.
		"--cap-add", "SYS_ADMIN", "--cap-add", "NET_ADMIN",
		"-u", "0:0", "-w", "/", "-e", "A13N_ENVD_GRPC_SOCKET=" + b.word.paths().Socket(), "--entrypoint", b.word.daemon(),
		"--mount", mount(b.directory+"/"+bootName, b.word.boot(), true),
		"--mount", mount(b.directory+"/"+keptName, b.word.state()+"/"+keptName, false),
	}
	for _, s := range b.shares() {
		arguments = append(arguments, "--mount", mount(s.directory, s.Source, s.isReadOnly))
	}
	if b.Network == sandbox.NetworkNone {
		arguments = append(arguments, "--network", "none")
	}
	return append(arguments, b.image, launch.EnterCommand, b.word.boot()+"/"+entryName)
}

// mount takes a directory that checkShareable has passed.
func mount(directory, target string, isReadOnly bool) string {
	option := "type=bind,source=" + directory + ",target=" + target
	if isReadOnly {
		option += ",readonly"
	}
	return option
}

// checkShareable is needed because --mount has no quoting.
func checkShareable(directory string) error {
	if strings.ContainsAny(directory, ",=") {
		return fmt.Errorf("the %s driver cannot share %q, since that has a comma or an equals sign", Name, directory)
	}
	return nil
}

// entry is what the daemon is told.
func (b blueprint) entry() (launch.Entry, error) {
	settings, err := guest.Settings(b.Record, b.word.paths(), &b.commands)
	if err != nil {
		return launch.Entry{}, err
	}
	// Without a gateway too: commands must not get the daemon's capabilities, its shares, or the sockets to the Mac's own agent in the machine.
	settings.Confinement = guest.Confinement()
	vm := &launch.VirtualMachine{Hostname: "sandbox", Kept: b.word.state() + "/" + keptName}
	if !b.IsOnce() {
		vm.Hostname, vm.AuditBytes = sandbox.HostName(b.Name), sandbox.MaxAuditBytes
	}
	for _, s := range b.shares() {
		vm.Shares = append(vm.Shares, s.Share)
	}
	variables, err := settings.Variables()
	return launch.Entry{Format: launch.EntryFormat, Variables: variables, IsFresh: b.isFresh, VirtualMachine: vm}, err
}

// execArguments run one of the daemon's commands. Without -i its stdin would be closed.
func execArguments(name string, w word, command ...string) []string {
	return append([]string{"exec", "-i", w.container(name), w.daemon()}, command...)
}

// firewallFacts add to those of the Mac. Only the gateway may be asked for names, whatever root has written to resolv.conf.
func firewallFacts(c container, spec sandbox.Spec) (facts []string) {
	for _, network := range c.networks {
		facts = append(facts, "local="+network.String())
	}
	for _, gateway := range c.gateways {
		facts = append(facts, "resolver="+gateway.String())
	}
	for _, opened := range spec.PrivateRanges {
		facts = append(facts, "opened="+opened.String())
	}
	return facts
}
