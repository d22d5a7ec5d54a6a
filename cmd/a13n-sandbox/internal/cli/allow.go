package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/egressflags"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/usertext"
)

const allowHelp = `Let a sandbox reach more. It acts at once, and lasts through restarts, rollbacks, resets
and forks. Without NAME it is this project's latest sandbox.

HOST is name, *.name or an address, with an optional :port, or a set such as @npm, @pypi
or @registries, which allows downloads and no publishing. network --sets lists them.`

const denyHelp = `Keep a sandbox from hosts, whatever else allows them, until allow takes that back.
Their open connections are cut. Without NAME it is this project's latest sandbox.`

// amendFlags are those of allow and deny.
type amendFlags struct {
	name    string
	consent confirm.Flags
}

func (f *amendFlags) register(cmd *cobra.Command) {
	cmd.Flags().Func("sandbox", "use the sandbox with this `name`, even one that starts with a dash", notEmpty(&f.name))
	f.consent.Register(cmd.Flags())
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 || netpolicy.IsSet(typed) {
			return netpolicy.SetNames(), cobra.ShellCompDirectiveNoFileComp
		}
		return completeName(cmd, args, typed)
	}
}

func newAllowCommand() *cobra.Command {
	var (
		f      amendFlags
		egress egressflags.Flags
		forMs  uint64
	)
	cmd := &cobra.Command{
		Use:   "allow [NAME] [HOST...] [flags]",
		Short: "Let a sandbox reach more hosts",
		Long:  allowHelp,
		Example: `  a13n-sandbox allow box @pypi docs.python.org
  a13n-sandbox allow box example.com --for 1h
  a13n-sandbox allow box --allow-request 'GET,HEAD api.example.com/v1/items/**'
  a13n-sandbox allow box --secret GH_TOKEN:api.github.com`,
		RunE: managing(func(cmd *cobra.Command, manager *sandbox.Manager, args []string) error {
			request, err := egress.Request()
			if err != nil {
				return err
			}
			found, hosts, err := f.find(cmd.Context(), manager, args)
			if err != nil {
				return err
			} else if request == nil && len(hosts) == 0 {
				return fmt.Errorf("name what %q may reach, such as example.com or @npm", found.Name)
			}
			request = cmp.Or(request, new(netpolicy.Request))
			return f.amend(cmd, found, sandbox.Amendment{
				Allow: hosts, For: time.Duration(forMs) * time.Millisecond, Requests: request.Requests, PrivateHosts: request.PrivateHosts, Secrets: request.Secrets,
			})
		}),
	}
	cmd.Flags().Var(quantity.Milliseconds(&forMs), "for", "allow the hosts for this `time`, such as 1h, and then cut their connections")
	egress.RegisterRules(cmd)
	f.register(cmd)
	return cmd
}

func newDenyCommand() *cobra.Command {
	var f amendFlags
	cmd := &cobra.Command{
		Use:     "deny [NAME] HOST... [flags]",
		Short:   "Keep a sandbox from hosts",
		Long:    denyHelp,
		Example: "  a13n-sandbox deny box example.com '*.example.com'",
		RunE: managing(func(cmd *cobra.Command, manager *sandbox.Manager, args []string) error {
			found, hosts, err := f.find(cmd.Context(), manager, args)
			if err != nil {
				return err
			} else if len(hosts) == 0 {
				return fmt.Errorf("name what %q may not reach, such as example.com", found.Name)
			}
			return f.amend(cmd, found, sandbox.Amendment{Deny: hosts})
		}),
	}
	f.register(cmd)
	return cmd
}

func (f *amendFlags) find(ctx context.Context, manager *sandbox.Manager, args []string) (found *sandbox.Sandbox, hosts []string, err error) {
	if f.name != "" {
		found, err = manager.Find(ctx, f.name)
	} else {
		found, args, err = leadingSandbox(ctx, manager, args, func(arg string) bool { return isSurelyHost(ctx, manager, arg) })
	}
	return found, usertext.Split(strings.Join(args, ",")), err
}

// isSurelyHost reports whether an argument that names no sandbox cannot be a misspelt name either.
// A single word can always be one, and a word with a dot can if the user gives sandboxes such names.
func isSurelyHost(ctx context.Context, manager *sandbox.Manager, arg string) bool {
	looksLikeHost := func(word string) bool { return strings.ContainsAny(word, ".:@") }
	if netpolicy.IsSet(arg) || netpolicy.CheckNotLoopback(arg) != nil {
		return true
	} else if !looksLikeHost(arg) {
		return false
	}
	all, _ := manager.List(ctx) // a driver that does not answer fails the search for the latest too
	return !slices.ContainsFunc(all, func(s *sandbox.Sandbox) bool { return looksLikeHost(s.Name) })
}

// leadingSandbox returns the sandbox that the first argument names, and the rest. If no sandbox has that name
// and it could be something else, all arguments are for this project's latest.
func leadingSandbox(ctx context.Context, manager *sandbox.Manager, args []string, couldBeOther func(string) bool) (*sandbox.Sandbox, []string, error) {
	if len(args) > 0 && sandbox.CheckName(args[0]) == nil {
		if found, err := manager.Lookup(ctx, args[0]); err == nil {
			return found, args[1:], found.Err
		} else if !couldBeOther(args[0]) {
			return nil, nil, fmt.Errorf("%w\nIf that is a host, give the sandbox's name before it", err)
		}
	}
	found, err := namedOrLatest(ctx, manager, nil)
	if err != nil && len(args) > 0 && sandbox.CheckName(args[0]) == nil {
		err = fmt.Errorf("%q names no sandbox, and %w", args[0], err)
	}
	return found, args, err
}

func (f *amendFlags) amend(cmd *cobra.Command, found *sandbox.Sandbox, a sandbox.Amendment) error {
	ctx := cmd.Context()
	err := found.Amend(ctx, a)
	if restart, ok := errors.AsType[*sandbox.RestartError](err); ok {
		if err = f.consent.Ask(ctx, restart.Cost); err == nil {
			a.MayRestart = true
			if err = found.Amend(ctx, a); err == nil {
				cmd.PrintErrln("a13n-sandbox: the sandbox was restarted for this, and has one more checkpoint")
			}
		}
	}
	if err != nil {
		return err
	}
	return printNetwork(cmd.OutOrStdout(), found)
}

// An askFlag is --ask, which takes a time, or true or false.
type askFlag struct{ ms uint64 }

func (f *askFlag) register(cmd *cobra.Command) {
	flag := cmd.Flags().VarPF(f, "ask", "", "let a connection to an unlisted host wait this `time` for your answer, which approve takes")
	flag.NoOptDefVal = (netpolicy.DefaultAskMs * time.Millisecond).String()
}

func (f *askFlag) Set(text string) error {
	switch text {
	case "true":
		f.ms = netpolicy.DefaultAskMs
	case "false", "0":
		f.ms = 0
	default:
		return quantity.Milliseconds(&f.ms).Set(text)
	}
	return nil
}

func (f *askFlag) String() string { return strconv.FormatUint(f.ms, 10) }
func (*askFlag) Type() string     { return "time" }
