package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
	"a13n-sandbox/cmd/internal/agent"
	"a13n-sandbox/cmd/internal/quote"
)

func newAgentsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "agents",
		Short: "List the agents that run can start, and the key that each would use",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return listAgents(cmd.OutOrStdout()) },
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "update AGENT",
		Short: "Have the next run install an agent anew",
		Long: `Have the next run install the latest release of an agent that is in the cache. If that fails, the old one runs.

An agent that you installed yourself, or that an image has, is not in the cache: update it there.`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeAgent,
		RunE: onProfile(func(cmd *cobra.Command, profile *agent.Profile) error {
			if !profile.IsCached() {
				return fmt.Errorf("%s is not in the cache: run installs it there only if the sandbox has none", profile.Name)
			} else if err := profile.Outdate(); err != nil {
				return err
			}
			return printLine(cmd.OutOrStdout(), fmt.Sprintf("The next run of %s from the cache installs its latest release.", profile.Name))
		}),
	})
	return cmd
}

// listAgents goes on past a profile that cannot be read, and then fails.
func listAgents(out io.Writer) (failures error) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "AGENT\tDESCRIPTION\tPROFILE\tKEY")
	for _, name := range agent.Names() {
		profile, err := agent.Load(name)
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		origin, keys := "built in", "none set"
		if profile.Path != "" {
			origin = "yours"
		}
		if chosen, err := profile.Choose(); err == nil {
			keys = cmp.Or(strings.Join(chosen.KeyNames(), ", "), "takes none")
		} else if !errors.Is(err, agent.ErrNoKey) {
			keys = err.Error()
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\n", name, printable(profile.Description), origin, printable(keys))
	}
	return errors.Join(table.Flush(), failures)
}

func newLoginCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "login AGENT",
		Short: "Save an agent's subscription token for all sandboxes",
		Long: `Save an agent's subscription token for all sandboxes. It is read from the terminal without being shown, or from stdin.

Only you can read its file. Sandboxes get a placeholder. A key in your environment is used in preference to it.`,
		Example: `  claude setup-token
  a13n-sandbox login claude`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeAgent,
		RunE: onProfile(func(cmd *cobra.Command, profile *agent.Profile) error {
			help, err := profile.LoginHelp()
			token := cmd.InOrStdin()
			if err == nil && tty.Is(os.Stdin) {
				token, err = askHidden(cmd.Context(), printable(help)+"\nPaste it here, where it is not shown: ")
			}
			if err != nil {
				return err
			}
			path, err := profile.Login(token)
			if err != nil {
				return err
			}
			return printLine(cmd.OutOrStdout(), fmt.Sprintf("Saved in %s. To remove it: a13n-sandbox logout %s", quote.Words(path), profile.Name))
		}),
	}
}

// askHidden reads a line from the terminal, and turns its echo back on even after Ctrl-C.
func askHidden(ctx context.Context, prompt string) (io.Reader, error) {
	signals, ctx := run.CatchSignals(ctx)
	defer signals.Close()
	state, err := term.GetState(int(os.Stdin.Fd()))
	if err != nil {
		return nil, err
	}
	fmt.Fprint(os.Stderr, prompt)
	defer fmt.Fprintln(os.Stderr)
	var line []byte
	read := make(chan error, 1)
	go func() {
		var err error
		line, err = term.ReadPassword(int(os.Stdin.Fd()))
		read <- err
	}()
	select {
	case err := <-read:
		return bytes.NewReader(line), err
	case <-ctx.Done():
		return nil, errors.Join(context.Cause(ctx), term.Restore(int(os.Stdin.Fd()), state))
	}
}

func newLogoutCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "logout AGENT",
		Short:             "Remove the token that login saved",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: completeAgent,
		RunE: onProfile(func(cmd *cobra.Command, profile *agent.Profile) error {
			removed, err := profile.Logout()
			if err != nil {
				return err
			} else if !removed {
				return printLine(cmd.OutOrStdout(), "No token was saved for "+profile.Name+".")
			}
			return printLine(cmd.OutOrStdout(), "Removed. A sandbox that has the token can use it until that sandbox stops.")
		}),
	}
}

// onProfile runs work on the profile that the first argument names.
func onProfile(work func(*cobra.Command, *agent.Profile) error) runner {
	return func(cmd *cobra.Command, args []string) error {
		profile, err := agent.Load(args[0])
		if err != nil {
			return err
		}
		return work(cmd, profile)
	}
}

func completeAgent(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveDefault
	}
	return agent.Names(), cobra.ShellCompDirectiveNoFileComp
}
