package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/drivers"
	"a13n-sandbox/cmd/internal/ports"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/usertext"
)

const portsHelp = `List a sandbox's ports and what listens in it, or change them. Without a NAME it is this project's latest.

--publish leads from a port of this machine, on 127.0.0.1 unless ADDRESS says otherwise, to one in the sandbox.
--host-port lets the sandbox reach one port of this machine's loopback, at a port of its own.

Both work with any network, and last until they are removed. They are open while the sandbox runs.`

// registerPorts adds --publish and --host-port.
func registerPorts(cmd *cobra.Command, to *sandbox.Ports) {
	cmd.Flags().Func("publish", "lead from `[ADDRESS:]LOCAL:INSIDE`, a port of this machine's loopback, to one in the sandbox", eachItem(func(text string) error {
		published, err := ports.ParsePublished(text)
		if err == nil && published.Address.Port() == 0 {
			published.Address, err = freePort(published.Address)
		}
		to.Published = append(to.Published, published)
		return err
	}))
	cmd.Flags().Func("host-port", "let the sandbox reach `[INSIDE:]PORT`, one port of this machine's loopback", eachItem(func(text string) error {
		host, err := ports.ParseHostPort(text)
		to.Host = append(to.Host, host)
		return err
	}))
}

func eachItem(take func(string) error) func(string) error {
	return func(list string) error {
		items := usertext.Split(list)
		if items == nil {
			return take(list)
		}
		for _, item := range items {
			if err := take(item); err != nil {
				return err
			}
		}
		return nil
	}
}

// freePort chooses one now, so that it is the same after each start.
func freePort(address netip.AddrPort) (netip.AddrPort, error) {
	listener, err := ports.Listen(address)
	if err != nil {
		return address, err
	}
	bound, err := netip.ParseAddrPort(listener.Addr().String())
	return netip.AddrPortFrom(address.Addr(), bound.Port()), errors.Join(err, listener.Close())
}

func newPortsCommand() *cobra.Command {
	var (
		added   sandbox.Ports
		removed []string
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "ports [NAME] [flags]",
		Short: "List or change a sandbox's ports, and see what listens in it",
		Long:  portsHelp,
		Example: `  a13n-sandbox ports box --publish 8080:3000
  a13n-sandbox ports box --host-port 5432
  a13n-sandbox ports box --remove 8080`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: completeName,
		RunE: onProject(func(cmd *cobra.Command, found *sandbox.Sandbox, _ []string) error {
			if !added.IsZero() || removed != nil {
				err := found.ChangePorts(cmd.Context(), func(now sandbox.Ports) (sandbox.Ports, error) {
					now, err := withoutPorts(now, removed)
					return now.With(added), err
				})
				if err != nil {
					return err
				}
			}
			return printPorts(cmd.Context(), cmd.OutOrStdout(), found, asJSON)
		}),
	}
	registerPorts(cmd, &added)
	cmd.Flags().Var((*usertext.List)(&removed), "remove", "close what has this `port` on this machine")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func withoutPorts(p sandbox.Ports, removed []string) (sandbox.Ports, error) {
	for _, text := range removed {
		port, err := strconv.ParseUint(text, 10, 16)
		left := sandbox.Ports{
			Published: slices.DeleteFunc(slices.Clone(p.Published), func(old sandbox.Published) bool { return old.Address.Port() == uint16(port) }),
			Host:      slices.DeleteFunc(slices.Clone(p.Host), func(old sandbox.HostPort) bool { return old.Port == uint16(port) }),
		}
		if err != nil || len(left.Facts()) == len(p.Facts()) {
			return p, fmt.Errorf("--remove: the sandbox has nothing at port %q of this machine", text)
		}
		p = left
	}
	return p, nil
}

type portsReport struct {
	sandbox.Ports
	Blocked   sandbox.Ports    `json:"blocked,omitzero"`
	Listening []netip.AddrPort `json:"listening"`
}

// printPorts starts no sandbox that has stopped.
func printPorts(ctx context.Context, out io.Writer, found *sandbox.Sandbox, asJSON bool) (err error) {
	report := portsReport{Listening: []netip.AddrPort{}}
	if report.Ports, err = found.OpenPorts(); err != nil {
		return err
	}
	state := "The sandbox has stopped. Its ports open again with its next use."
	if found.State == sandbox.Running {
		connection, err := found.Connect(ctx, sandbox.Use{})
		if err != nil {
			return err
		}
		defer connection.Close()
		report.Blocked = connection.Blocked.Ports
		listening, err := ports.Listening(ctx, connection.Session)
		if err != nil {
			return err
		}
		var words []string
		for _, address := range listening {
			if !slices.ContainsFunc(report.Host, func(host sandbox.HostPort) bool { return host.Inside == address.Port() }) {
				report.Listening, words = append(report.Listening, address), append(words, address.String())
			}
		}
		state = "Listening in the sandbox: " + cmp.Or(strings.Join(words, ", "), "nothing")
	}
	if asJSON {
		text, err := json.Marshal(report)
		return cmp.Or(err, printLine(out, string(text)))
	} else if report.IsZero() {
		return printLine(out, fmt.Sprintf("%q has no ports.\n%s", found.Name, state))
	}
	facts := report.Facts()
	for i, fact := range facts {
		if slices.Contains(report.Blocked.Facts(), fact) {
			facts[i].Text += ", but is blocked"
		}
	}
	return printLine(out, fmt.Sprintf("%q has:\n%s\n%s", found.Name, describeFacts(out, facts), state))
}

func newRelayCommand() *cobra.Command {
	return &cobra.Command{
		Use: ports.RelayCommand, Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			manager, err := drivers.Open()
			if err != nil {
				return err
			}
			return ports.Serve(manager, args[0])
		},
	}
}
