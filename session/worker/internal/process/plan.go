package process

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/identity"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/link/linkpb"
	"a13n-sandbox/session/worker/internal/output"
)

const (
	// maxExecBytes is the most that Linux takes for arguments and variables together.
	// It takes less, a quarter of the stack limit, unless that limit has been raised.
	maxExecBytes = 6 << 20
	// Linux refuses any single argument of 128 KiB or more.
	longestArgument = 128<<10 - 1
)

// A plan is a checked request: all that is needed to start the command.
type plan struct {
	// executable is a path, or a bare name to look for in the search roots.
	executable string
	argv, env  []string
	dir        string
	wallTime   time.Duration
	cgroup     *linkpb.StartCgroup // nil if the command has no limit of its own that takes one

	initialStdin  []byte
	keepStdinOpen bool
	stdinBytes    uint64

	terminal *eipv1.Terminal // nil for pipes
	tail     output.Tail
	// keepBackground spares the process group when its leader exits.
	keepBackground bool
	// title is for people, in a list of processes.
	title string
	note  string
}

// A planner turns requests into plans. It makes no system call.
type planner struct {
	commands    *linkpb.Commands
	dir         string
	maxWallTime time.Duration
	// fixed variables go to every command, whatever its request says.
	fixed map[string]string
	// defaults go to a command that would otherwise lack them, unless its request unsets them.
	defaults map[string]string
}

func (p planner) plan(request *eipv1.CommandRequest) (*plan, error) {
	result := &plan{
		dir:           cmp.Or(request.GetCwd(), p.dir),
		initialStdin:  request.GetInitialStdin(),
		keepStdinOpen: request.GetKeepStdinOpen() || request.GetTerminal() != nil,
		terminal:      request.GetTerminal(),

		note:           request.GetNote(),
		keepBackground: request.GetKeepBackground(),
	}
	changes := request.GetEnvironment()
	if result.terminal != nil {
		result.tail, changes = output.TerminalTail, withTerm(changes)
	} else if request.GetKeepTail() {
		result.tail = output.PipeTail
	}
	if err := result.setLimits(request.GetLimits(), p.maxWallTime); err != nil {
		return nil, err
	}
	var (
		profile *linkpb.Shell
		err     error
	)
	if script := request.GetCommand().GetShell(); script != nil {
		if profile, err = p.shell(script.GetProfileId()); err == nil {
			result.argv, err = scriptArgv(profile, script)
		}
	} else {
		result.argv, err = programArgv(request.GetCommand().GetArgv())
	}
	if err != nil {
		return nil, err
	}
	result.executable, result.title = result.argv[0], titleOf(request.GetCommand().GetShell(), result.argv)
	if result.env, err = p.environment(profile, changes); err != nil {
		return nil, err
	}
	if totalBytes(result.argv)+totalBytes(result.env) > maxExecBytes {
		return nil, invalid("Linux gives a command at most %d bytes of arguments and variables: pass the data in a file, or on stdin", maxExecBytes)
	}
	return result, nil
}

// withTerm sets TERM unless the request does: the daemon's own says nothing of the Host's terminal.
func withTerm(changes *eipv1.CommandEnvironment) *eipv1.CommandEnvironment {
	set := map[string]string{}
	if !slices.Contains(changes.GetUnset(), "TERM") {
		set["TERM"] = defaultTerm
	}
	maps.Copy(set, changes.GetSet())
	return &eipv1.CommandEnvironment{Set: set, Unset: changes.GetUnset()}
}

// titleOf is short, so that a list of every process that a Session may hold fits a response.
func titleOf(script *eipv1.ShellCommand, argv []string) string {
	const maxBytes = 100
	words := argv
	if script != nil {
		words = []string{script.GetScript()}
	}
	var title []byte
	for i := 0; i < len(words) && len(title) < maxBytes; i++ {
		title = append(append(title, words[i][:min(len(words[i]), maxBytes-len(title))]...), ' ')
	}
	return strings.ToValidUTF8(strings.TrimSpace(string(title)), "")
}

func (p *plan) setLimits(limits *eipv1.CommandLimits, maxWallTime time.Duration) error {
	p.wallTime, p.stdinBytes = maxWallTime, math.MaxUint64
	if limits == nil {
		return nil
	}
	if limits.ProcessCount != nil || limits.MemoryBytes != nil || limits.CpuTimeMs != nil {
		if slices.ContainsFunc([]*uint64{limits.ProcessCount, limits.MemoryBytes, limits.CpuTimeMs}, func(n *uint64) bool { return n != nil && *n == 0 }) {
			return invalid("process_count, memory_bytes and cpu_time_ms must be positive: leave one out for no limit")
		}
		p.cgroup = &linkpb.StartCgroup{ProcessCount: limits.GetProcessCount(), MemoryBytes: limits.GetMemoryBytes(), CpuTimeMs: limits.GetCpuTimeMs()}
	}
	if ms := limits.GetWallTimeMs(); limits.WallTimeMs != nil {
		if ms == 0 || ms > uint64(maxWallTime.Milliseconds()) {
			return invalid("wall_time_ms must be from 1 to %d", maxWallTime.Milliseconds())
		}
		p.wallTime = time.Duration(ms) * time.Millisecond
	}
	if limits.StdinBytes != nil {
		if p.stdinBytes = limits.GetStdinBytes(); p.stdinBytes < max(1, uint64(len(p.initialStdin))) {
			return invalid("stdin_bytes must be positive, and no less than initial_stdin")
		}
	}
	return nil
}

func (p planner) shell(id string) (*linkpb.Shell, error) {
	var ids []string
	for _, shell := range p.commands.GetShells() {
		if shell.GetId() == id {
			return shell, nil
		}
		ids = append(ids, shell.GetId())
	}
	return nil, wire.Errorf(eipv1.ErrorType_UNSUPPORTED, "there is no shell profile %q, only %q", id, ids)
}

func scriptArgv(shell *linkpb.Shell, command *eipv1.ShellCommand) ([]string, error) {
	script := command.GetScript()
	switch {
	case uint64(len(script)) > shell.GetMaxScriptBytes():
		return nil, invalid("a script for profile %q may have %d bytes", shell.GetId(), shell.GetMaxScriptBytes())
	case hasNUL(script):
		return nil, invalid("a script cannot contain NUL")
	case command.GetLogin() && !shell.GetAllowLogin():
		return nil, invalid("profile %q has no login mode", shell.GetId())
	}
	argv := []string{shell.GetExecutable()}
	if command.GetLogin() {
		argv = append(argv, "-l")
	}
	argv = append(argv, shell.GetArguments()...)
	if len(script) <= longestArgument || !shell.GetPosix() {
		return append(argv, script), nil
	}
	// The script is too long for one argument. Pass it in pieces, which the shell joins in an eval that first clears the arguments.
	joiner, pieces := `eval "set --;`, []string{shell.GetExecutable()}
	for script != "" {
		n := min(len(script), longestArgument)
		joiner += fmt.Sprintf("${%d}", len(pieces))
		pieces, script = append(pieces, script[:n]), script[n:]
	}
	return append(append(argv, joiner+`"`), pieces...), nil
}

func programArgv(command *eipv1.ArgvCommand) ([]string, error) {
	program := command.GetExecutableSpec().GetPath()
	if program == "" {
		program = command.GetExecutableSpec().GetName()
		if program == "" || program == "." || program == ".." || strings.ContainsAny(program, "/\\:\x00") {
			return nil, invalid("%q is no executable's name: a path needs the kind \"path\"", program)
		}
	}
	arguments := command.GetArguments()
	if slices.ContainsFunc(arguments, hasNUL) {
		return nil, invalid("an argument cannot contain NUL")
	}
	return append([]string{program}, arguments...), nil
}

// environment layers the defaults, the inherited variables, the profile's (if any), the request's and the fixed ones.
func (p planner) environment(profile *linkpb.Shell, changes *eipv1.CommandEnvironment) ([]string, error) {
	if err := checkChanges(changes, p.fixed); err != nil {
		return nil, err
	}
	roots := p.commands.GetSearchRoots()
	if profile != nil {
		roots = profile.GetSearchRoots()
	}
	setsPath := p.commands.GetTrustedRootsOnly() && len(roots) > 0
	if !setsPath && len(profile.GetEnvironment())+len(changes.GetSet())+len(changes.GetUnset())+len(p.fixed)+len(p.defaults) == 0 {
		return p.commands.GetEnvironment(), nil
	}
	env := identity.Environment{}
	maps.Copy(env, p.defaults)
	maps.Copy(env, identity.ParseEnvironment(p.commands.GetEnvironment()))
	maps.Copy(env, profile.GetEnvironment())
	if setsPath {
		env["PATH"] = strings.Join(roots, ":")
	}
	for _, name := range changes.GetUnset() {
		delete(env, name)
	}
	maps.Copy(env, changes.GetSet())
	maps.Copy(env, p.fixed)
	return env.Entries(), nil
}

// checkChanges never quotes a value, nor an invalid name, which may be a misplaced value.
func checkChanges(changes *eipv1.CommandEnvironment, fixed map[string]string) error {
	names := slices.AppendSeq(slices.Clone(changes.GetUnset()), maps.Keys(changes.GetSet()))
	for _, name := range names {
		switch {
		case !identity.ValidName(name):
			return invalid("a variable's name cannot be empty, nor contain = or NUL")
		case identity.ReservedName(name):
			return invalid("the variable %q is reserved for the daemon", name)
		case fixed[name] != "" && changes.GetSet()[name] != fixed[name]: // a Host may pass on the environment that it has read
			return invalid("the variable %s belongs to the Session's egress policy", name)
		case hasNUL(changes.GetSet()[name]):
			return invalid("the variable %q cannot contain NUL", name)
		}
	}
	return nil
}

func hasNUL(text string) bool { return strings.IndexByte(text, 0) >= 0 }

func totalBytes(texts []string) int {
	total := 0
	for _, text := range texts {
		total += len(text)
	}
	return total
}

func invalid(format string, args ...any) error {
	return wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, format, args...)
}
