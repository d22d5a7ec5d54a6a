package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/task"
	"a13n-sandbox/image/store"
)

type runner = func(*cobra.Command, []string) error

// managing runs work with the user's sandboxes. A signal ends the command's context, so that the work can clean up.
func managing(work func(*cobra.Command, *sandbox.Manager, []string) error) runner {
	return signalled(func(cmd *cobra.Command, manager *sandbox.Manager, _ *run.Signals, args []string) error {
		return work(cmd, manager, args)
	})
}

// signalled is managing for work that passes signals on to a program.
func signalled(work func(*cobra.Command, *sandbox.Manager, *run.Signals, []string) error) runner {
	return func(cmd *cobra.Command, args []string) error {
		manager, err := drivers.Open()
		if err != nil {
			return err
		}
		signals, ctx := run.CatchSignals(cmd.Context())
		defer signals.Close()
		cmd.SetContext(observed(ctx))
		return work(cmd, manager, signals, args)
	}
}

// splitAtDash returns the arguments before any --, and those after it.
func splitAtDash(cmd *cobra.Command, args []string) (before, after []string) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		return args[:dash], args[dash:]
	}
	return args, nil
}

// onSandbox runs work on the sandbox that the first argument names, and hands it the rest.
func onSandbox(work func(*cobra.Command, *sandbox.Sandbox, []string) error) runner {
	return managing(func(cmd *cobra.Command, manager *sandbox.Manager, args []string) error {
		found, err := manager.Find(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return work(cmd, found, args[1:])
	})
}

// onProject runs work on the sandbox that is named before any --, or else on this project's latest. It hands on what follows --.
func onProject(work func(*cobra.Command, *sandbox.Sandbox, []string) error) runner {
	return managing(func(cmd *cobra.Command, manager *sandbox.Manager, args []string) error {
		names, rest := splitAtDash(cmd, args)
		found, err := namedOrLatest(cmd.Context(), manager, names)
		if err != nil {
			return err
		}
		return work(cmd, found, rest)
	})
}

func namedOrLatest(ctx context.Context, manager *sandbox.Manager, names []string) (*sandbox.Sandbox, error) {
	if len(names) > 1 {
		return nil, fmt.Errorf("%q is one name too many: give one sandbox, and put the rest after --", names[1])
	} else if len(names) == 1 {
		found, err := manager.Find(ctx, names[0])
		if _, missing := os.Lstat(names[0]); missing == nil && errors.Is(err, sandbox.ErrNotFound) {
			err = fmt.Errorf("%w\nWhat comes before -- is a sandbox's name, and never a path", err)
		}
		return found, err
	}
	here, err := currentDirectory()
	if err != nil {
		return nil, err
	}
	found, err := manager.Latest(ctx, here)
	if errors.Is(err, sandbox.ErrNotFound) {
		err = fmt.Errorf("%w: name one, or make one with a13n-sandbox run", err)
	} else if err == nil {
		err = task.CheckAlone(ctx, manager, found)
	}
	return found, err
}

// currentDirectory has no link in it.
func currentDirectory() (string, error) {
	here, err := os.Getwd()
	if err != nil {
		return "", err
	}
	return hostpath.Real(here)
}

// completeName offers sandboxes as the first argument.
func completeName(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	var names []cobra.Completion
	for _, found := range knownSandboxes(cmd.Context()) {
		if strings.HasPrefix(found.Name, typed) {
			names = append(names, found.Name)
		}
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}

// completeNames offers sandboxes as every argument.
func completeNames(cmd *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return completeName(cmd, nil, typed)
}

// completeCheckpoint offers a sandbox, and then its checkpoints.
func completeCheckpoint(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) == 0 {
		return completeName(cmd, args, typed)
	}
	var tags []cobra.Completion
	for _, found := range knownSandboxes(cmd.Context()) {
		if len(args) == 1 && found.Name == args[0] {
			checkpoints, _ := found.Checkpoints(cmd.Context())
			for _, checkpoint := range checkpoints {
				tags = append(tags, checkpoint.Tag)
			}
		}
	}
	return tags, cobra.ShellCompDirectiveNoFileComp
}

// knownSandboxes hides errors, which a completion has nowhere to show.
func knownSandboxes(ctx context.Context) []*sandbox.Sandbox {
	manager, err := drivers.Open()
	if err != nil {
		return nil
	}
	all, _ := manager.List(ctx)
	return all
}

func printJSON[T listed | comparison | sandbox.Checkpoint | store.Entry](out io.Writer, rows []T) error {
	text, err := json.Marshal(rows)
	if err != nil {
		return err
	}
	return printLine(out, escapeControls(text))
}
