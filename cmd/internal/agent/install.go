package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"unicode"

	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// maxInstallLogBytes is how much of a failed installer's output its error has.
const maxInstallLogBytes = 4 << 10

// installPrefix is where an agent is installed, before it is copied to the cache.
const installPrefix = sandbox.Workspace + "/prefix"

// installScript runs $1, and then tries the program $2. $3, unless it is empty, has a Node to use.
const installScript = `set -e
PATH=${3:+$3:}$PATH
mkdir -p "$PREFIX/bin"
sh -ec "$1"
chmod -R u+w,a+rX "$PREFIX"
"$PREFIX/bin/$2" --version
`

const npmScript = `npm install --global --prefix "$PREFIX" --cache "$PREFIX.cache" --no-audit --no-fund --no-update-notifier --loglevel error -- "$PACKAGE"`

// An installer fills the cache of the sandboxes that have the root of spec.
type installer struct {
	*Profile
	manager *sandbox.Manager
	spec    sandbox.Spec
}

// provide returns the words that start the agent in session, of which found is the survey.
func (i *installer) provide(ctx context.Context, session *client.Session, found survey) (_ []string, err error) {
	if found.program == "" {
		if found, err = i.fromCache(ctx, session, found); err != nil {
			return nil, err
		}
	}
	if !found.isNodeScript || found.hasNode(i.Node) {
		return []string{found.program}, nil
	}
	// Not by the PATH: the project keeps the Node that it has.
	bin, err := i.provideNode(ctx, session, found)
	return []string{path.Join(bin, "node"), found.program}, err
}

func (i *installer) fromCache(ctx context.Context, session *client.Session, found survey) (survey, error) {
	if i.Install.NPM == "" && i.Install.Script == "" {
		return survey{}, fmt.Errorf("the sandbox has no program %s, and its profile does not say how to install it", i.Program)
	}
	cache, err := i.cache(found)
	if err != nil {
		return survey{}, err
	}
	s := i.shelfIn(cache)
	switch err := s.stock(ctx, i.manager, func(directory string) error { return i.install(ctx, directory) }); {
	case err == nil:
	case s.current() == "" || ctx.Err() != nil:
		return survey{}, fmt.Errorf("install %s: %w", i.Name, err)
	default:
		sandbox.Warn(ctx, fmt.Sprintf("%s stays as it was, since its update failed: %v", i.Name, err))
	}
	bin, err := i.show(ctx, session, s)
	if err != nil {
		return survey{}, err
	}
	found, err = i.survey(ctx, session, bin)
	if err == nil && found.program == "" {
		err = fmt.Errorf("the sandbox does not see %s in %s: stop it and try again, or remove that folder", i.Program, s.path(""))
	}
	return found, err
}

// install works in a sandbox of its own, with no project and no key. One that an agent has worked in could spoil the cache for all others.
func (i *installer) install(ctx context.Context, directory string) (err error) {
	report(ctx, "Installing "+cmp.Or(i.Install.NPM, i.Name)+" into the cache")
	spec := sandbox.Spec{
		Driver: i.spec.Driver, RuntimeClass: i.spec.RuntimeClass, Image: i.spec.Image, Preset: i.spec.Preset, PrivateRanges: i.spec.PrivateRanges,
		AgentCache: i.spec.AgentCache, AllowHosts: i.Install.Hosts, Once: new(sandbox.Once),
	}
	variables := map[string]string{"PREFIX": installPrefix}
	if i.Install.NPM != "" {
		from, err := usersRegistry()
		if err != nil {
			return err
		}
		variables["PACKAGE"], variables["npm_config_registry"] = i.Install.NPM, from.String()
		if from.String() == publicRegistry { // a mirror may send for its files anywhere
			spec.AllowHosts = append([]string{from.Host}, spec.AllowHosts...)
		}
	}
	plan, err := i.manager.Plan(ctx, spec, nil)
	if err != nil {
		return err
	}
	connection, remove, err := i.manager.Once(ctx, plan, sandbox.Use{Commands: true})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, remove()) }()
	if err := i.runInstaller(ctx, connection.Session, variables); err != nil {
		return err
	}
	return connection.Session.CopyOut(ctx, installPrefix, directory, nil)
}

func (i *installer) runInstaller(ctx context.Context, session *client.Session, variables map[string]string) error {
	script, nodeBin := i.Install.Script, ""
	if i.Install.NPM != "" {
		found, err := i.survey(ctx, session)
		if script = npmScript; err == nil && (!found.hasNPM || !found.hasNode(i.Node)) {
			nodeBin, err = i.provideNode(ctx, session, found)
		}
		if err != nil {
			return err
		}
	}
	request := client.Argv("/bin/sh", "-c", installScript, "sh", script, i.Program, nodeBin)
	request.Cwd, request.Environment = sandbox.Workspace, &eipv1.CommandEnvironment{Set: variables}
	var log tail
	ended, err := session.Run(ctx, request, client.Streams{Stdout: &log, Stderr: &log})
	if err != nil || succeeded(ended) {
		return err
	}
	_ = netpolicy.ReportDenied(ctx, session, &log) // the log says enough without
	return fmt.Errorf("its installer failed:\n%s", log.printable())
}

// report tells of work that takes a while.
func report(ctx context.Context, line string) {
	if progress := sandbox.ObserverOf(ctx).Build; progress != nil {
		fmt.Fprintln(progress, line)
	}
}

func succeeded(process *eipv1.ProcessInfo) bool {
	status := process.GetStatus()
	return status != nil && status.ExitCode != nil && status.GetExitCode() == 0
}

// A tail keeps the end of what is written to it.
type tail []byte

func (t *tail) Write(more []byte) (int, error) {
	*t = append(*t, more...)
	*t = (*t)[max(0, len(*t)-maxInstallLogBytes):]
	return len(more), nil
}

// printable has nothing that could drive a terminal.
func (t *tail) printable() string {
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if r != '\n' && !unicode.IsPrint(r) {
			return ' '
		}
		return r
	}, string(*t)))
}
