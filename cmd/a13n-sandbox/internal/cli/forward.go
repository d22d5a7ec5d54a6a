package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/internal/ports"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
)

const forwardHelp = `Listen on a port of this machine, and pass each connection to a port on the loopback of
a Session, until Ctrl-C. With a NAME or --session that works although it has no network.

A forward is PORT, LOCAL:REMOTE or ADDRESS:LOCAL:REMOTE. It listens on 127.0.0.1 unless
ADDRESS says otherwise. A LOCAL of 0 takes any free port, and prints it.`

func newForwardCommand() *cobra.Command {
	var place sessionTarget
	cmd := &cobra.Command{
		Use:               "forward (NAME | --via COMMAND | --url URL | --local) [flags] [ADDRESS:]LOCAL:REMOTE...",
		Short:             "Reach a sandbox's ports from this machine",
		Long:              forwardHelp,
		Example:           `  a13n-sandbox forward box 8080:3000`,
		ValidArgsFunction: completeName,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if args = place.TakeName(args); len(args) == 0 {
				return errors.New("name a target and a port, as in: a13n-sandbox forward NAME 8080:3000")
			}
			forwards := make([]sandbox.Published, len(args))
			for i, arg := range args {
				if forwards[i], err = ports.ParsePublished(arg); err != nil {
					return err
				}
			}
			return place.do(cmd.Context(), func(ctx context.Context, session *client.Session) error {
				return serveForwards(ctx, cmd.OutOrStdout(), session, forwards, func(err error) bool {
					return ports.IsSessionGone(err) || errors.Is(err, client.ErrDisconnected) && !place.Redials()
				})
			})
		},
	}
	place.register(cmd)
	return cmd
}

// serveForwards returns when ctx ends, or a connection fails in a way that is final.
func serveForwards(ctx context.Context, out io.Writer, session *client.Session, forwards []sandbox.Published, isFinal func(error) bool) error {
	var serving sync.WaitGroup
	defer serving.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	for _, f := range forwards {
		listener, err := ports.Listen(f.Address)
		if err != nil {
			return err
		}
		serving.Go(func() {
			ports.Forward(ctx, listener, session, f.Inside, func(err error) {
				if isFinal(err) {
					fail(err)
				} else {
					exit.Complain(err)
				}
			})
		})
		if err := printLine(out, fmt.Sprintf("Forwarding %s to port %d", listener.Addr(), f.Inside)); err != nil {
			return err
		}
	}
	<-ctx.Done()
	return context.Cause(ctx)
}
