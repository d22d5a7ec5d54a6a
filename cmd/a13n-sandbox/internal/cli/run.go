package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/console"
	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/agent"
	"a13n-sandbox/cmd/internal/agent/skill"
	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/task"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/cmd/internal/workspace/review"
)

const runHelp = `Run an agent, or any program, on a copy of this project. Your own files stay as they are
until you apply what it did.

The copy has your uncommitted work, and neither ignored files nor credentials. The sandbox
has this machine's programs, read-only, and reaches the agent's own hosts and the usual
package registries. On a terminal, you are asked about any other host.

The next run returns to the same sandbox, with what you have changed since merged in,
or attaches if the program still runs. Closing the terminal leaves it running.

  ` + console.DetachKeys + `   detach
  ` + console.QuestionKeys + `   answer a host that waits

The exit code is the program's, as with exec. It is 0 after you detach.`

type runFlags struct {
	request  task.Request
	spec     specFlags
	command  run.Command
	consent  confirm.Flags
	attempts int
	isClean  bool
	skills   []string
	// noRegistries counts only if it was given.
	noRegistries bool
}

func newRunCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] (AGENT [-- ARG...] | -- PROGRAM [ARG...])",
		Short: "Run an agent on a copy of this project",
		Long:  runHelp,
		Example: `  a13n-sandbox run claude
  a13n-sandbox run codex -- exec 'fix the tests'
  a13n-sandbox run --name job --allow-host example.com -- ./any-program
  a13n-sandbox run claude --clean --skills ./skills
  a13n-sandbox run --attempts 3 claude -- -p 'make the parser faster'`,
		ValidArgsFunction: completeAgent,
		RunE: signalled(func(cmd *cobra.Command, manager *sandbox.Manager, signals *run.Signals, args []string) error {
			request, err := f.parse(cmd, manager, args)
			if err != nil {
				return err
			} else if cmd.Flags().Changed("attempts") {
				return runAttempts(cmd.Context(), manager, signals, request, f.attempts)
			}
			return runTask(cmd.Context(), manager, signals, request)
		}),
	}
	flags := cmd.Flags()
	flags.Func("name", "make or return to the sandbox of this `name` (default the project's latest)", notEmpty(&f.request.Name))
	flags.BoolVar(&f.request.New, "new", false, "make another sandbox, and leave the earlier one as it is")
	flags.IntVar(&f.attempts, "attempts", 0, "run it in this `number` of new sandboxes at once, for compare")
	flags.StringArrayVar(&f.request.Include, "include", nil, "also copy the ignored files and credentials that match this `path` or pattern")
	flags.BoolVar(&f.noRegistries, "no-registries", false, "leave the package registries out of the network")
	flags.BoolVar(&f.isClean, "clean", false, "start the agent in a new sandbox with only the --skills: no others, no instruction files and no memory")
	registerSkills(cmd, &f.skills)
	f.spec.register(cmd)
	flags.Lookup("network").Usage = "reach every `public` address, or be open, or have none, in place of a list of hosts"
	f.command.RegisterEnv(flags)
	f.consent.Register(flags)
	cmd.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w (an agent's own flags go after --; see %s --help)", err, cmd.CommandPath())
	})
	_ = cmd.RegisterFlagCompletionFunc("name", completeNames) // fails only for a flag that is not there
	return cmd
}

func (f *runFlags) parse(cmd *cobra.Command, manager *sandbox.Manager, args []string) (r task.Request, err error) {
	ctx, given := cmd.Context(), cmd.Flags().Changed
	r = f.request
	var names []string
	switch names, r.Words = splitAtDash(cmd, args); {
	case len(args) == 0:
		return r, errors.New("name an agent, as in: run claude; or put a program after --, as in: run -- make test")
	case len(names) > 1:
		return r, fmt.Errorf("put the arguments after --, as in: run %s -- %s", quote.Words(names[0]), quote.Words(args[1:]...))
	case len(names) == 1:
		if r.Agent, err = agent.Load(names[0]); errors.Is(err, agent.ErrUnknown) {
			return r, fmt.Errorf("%w\nAny other program goes after --, as in: run -- %s", err, quote.Words(args...))
		} else if err != nil {
			return r, err
		}
	}
	if r.Skills, err = f.cleanSkills(ctx, r.Agent); err != nil {
		return r, err
	}
	if r.Spec, err = f.spec.spec(); err != nil {
		return r, err
	}
	if !given("home-mount") {
		r.Spec.Home = ""
	}
	if given("no-registries") {
		r.Registries = new(!f.noRegistries)
	}
	if given("ask") {
		r.AskMs = new(r.Spec.AskMs)
	}
	if console.IsPresent() && !given("attempts") {
		r.Terminal, r.TerminalVariables = new(console.Size()), run.TerminalVariables()
	}
	r.Variables, err = f.command.Environment()
	if err = cmp.Or(err, workspace.CheckInclude(r.Include)); err != nil {
		return r, err
	}
	isRoomAgreed := r.Skills == nil
	r.Confirm = func(name string, spec sandbox.Spec) error {
		if !isRoomAgreed {
			fmt.Fprintln(os.Stderr, describeFacts(os.Stderr, append(describeRoom(r.Agent, r.Skills), mainFacts(sandbox.Plan{Spec: spec}.Facts())...)))
			if err := f.consent.Ask(ctx, "The agent will follow these skills, with all its tools and your key."); err != nil {
				return err
			}
			isRoomAgreed = true
		}
		return askForHome(ctx, &f.consent, manager, name, spec)
	}
	r.Project, r.Directory, err = workspace.Locate(ctx, ".")
	return r, err
}

// cleanSkills returns nil unless a clean room is asked for.
func (f *runFlags) cleanSkills(ctx context.Context, profile *agent.Profile) (*skill.Catalog, error) {
	switch {
	case !f.isClean && f.skills != nil:
		return nil, errors.New("--skills goes with --clean")
	case !f.isClean:
		return nil, nil
	case profile == nil:
		return nil, errors.New("--clean is for an agent, as in: run claude --clean --skills ./skills")
	case profile.CheckClean() != nil:
		return nil, profile.CheckClean()
	default:
		return loadSkills(ctx, f.skills, profile)
	}
}

func runTask(ctx context.Context, manager *sandbox.Manager, signals *run.Signals, request task.Request) error {
	progress := &lateProgress{name: request.Project}
	request.Progress = progress.Add
	opened, err := task.Open(tellingOfWaits(ctx), manager, request)
	if progress.Finish(err); err != nil {
		return withRemedy(ctx, err)
	}
	defer opened.Close()
	visit := &visit{box: opened.Sandbox, connection: opened.Connection, signals: signals, returning: opened.Running != nil}
	introduce(opened)
	if opened.Running != nil {
		visit.notice = warnBehind(opened.Behind)
	}
	visit.watchDenials(ctx)
	process, err := opened.Start(ctx)
	if err != nil {
		return explainStart(ctx, opened, err)
	}
	return visit.attend(ctx, process)
}

// withRemedy adds the way out to a refusal of a sandbox that exists.
func withRemedy(ctx context.Context, err error) error {
	const another = "--new makes another sandbox from your files as they are now, and keeps this one"
	_, conflicts := errors.AsType[*review.ConflictError](err)
	_, differs := errors.AsType[*task.DifferenceError](err)
	_, needsRestart := errors.AsType[*sandbox.RestartError](err)
	busy, isBusy := errors.AsType[*task.BusyError](err)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case conflicts, differs, needsRestart, errors.Is(err, review.ErrNoBase):
		return fmt.Errorf("%w\n%s", err, another)
	case isBusy:
		return fmt.Errorf("%w\n%s returns to it, %s runs a command beside it, and --new makes another sandbox",
			err, commandOn("attach", busy.Sandbox), commandOn("exec", busy.Sandbox))
	default:
		return err
	}
}

// explainStart gives a failed start the exit code that a shell would.
func explainStart(ctx context.Context, opened *task.Task, err error) error {
	if refused, ok := errors.AsType[*task.StartError](err); ok {
		return run.ExplainRefusal(ctx, opened.Connection.Session, refused.Program, refused.Cause)
	}
	return cmp.Or(context.Cause(ctx), err)
}

// commandOn spells one of this program's commands for a sandbox.
func commandOn(command, name string) string {
	return "a13n-sandbox " + command + " " + quote.Shell(name)
}

// tell prints this program's own words, which stay out of a pipeline.
func tell(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "a13n-sandbox:", exit.Printable(fmt.Sprintf(format, args...)))
}
