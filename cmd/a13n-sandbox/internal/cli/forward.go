package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

const forwardHelp = `Listen on a port of this machine, and pass each connection to a port on the loopback of
a Session, until Ctrl-C. With a NAME or --session that works although it has no network.

A forward is PORT, LOCAL:REMOTE or ADDRESS:LOCAL:REMOTE. It listens on 127.0.0.1 unless
ADDRESS says otherwise. A LOCAL of 0 takes any free port, and prints it.`

// acceptPause is for a failure that passes, such as having no descriptor to spare.
const acceptPause = 100 * time.Millisecond

// A forward leads from an address here to a port there.
type forward struct {
	address string
	port    uint16
}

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
			forwards := make([]forward, len(args))
			for i, arg := range args {
				if forwards[i], err = parseForward(arg); err != nil {
					return err
				}
			}
			return place.do(cmd.Context(), func(ctx context.Context, session *client.Session) error {
				return serveForwards(ctx, cmd.OutOrStdout(), session, forwards, func(err error) bool {
					return wire.TypeOf(err) == eipv1.ErrorType_NOT_INITIALIZED || errors.Is(err, client.ErrDisconnected) && !place.Redials()
				})
			})
		},
	}
	place.register(cmd)
	return cmd
}

func parseForward(text string) (forward, error) {
	near, remote := text, text
	if i := strings.LastIndexByte(text, ':'); i >= 0 {
		near, remote = text[:i], text[i+1:]
	}
	host, local, err := net.SplitHostPort(near)
	if err != nil {
		local = near
	}
	_, localErr := strconv.ParseUint(local, 10, 16)
	port, remoteErr := strconv.ParseUint(remote, 10, 16)
	if localErr != nil || remoteErr != nil || port == 0 {
		return forward{}, fmt.Errorf("%q is not PORT, LOCAL:REMOTE or ADDRESS:LOCAL:REMOTE, with ports up to 65535", text)
	}
	return forward{net.JoinHostPort(cmp.Or(host, "127.0.0.1"), local), uint16(port)}, nil
}

// serveForwards returns when ctx ends, or a connection fails in a way that is final.
func serveForwards(ctx context.Context, out io.Writer, session *client.Session, forwards []forward, isFinal func(error) bool) error {
	var serving sync.WaitGroup
	defer serving.Wait()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	for _, f := range forwards {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", f.address)
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { _ = listener.Close() })
		if err := printLine(out, fmt.Sprintf("Forwarding %s to port %d", listener.Addr(), f.port)); err != nil {
			return err
		}
		serving.Go(func() {
			accept(ctx, listener, func(near net.Conn) {
				if err := relay(ctx, near, session, f.port); isFinal(err) {
					fail(err)
				} else if err != nil && ctx.Err() == nil {
					exit.Complain(err)
				}
			})
		})
	}
	<-ctx.Done()
	return context.Cause(ctx)
}

func accept(ctx context.Context, listener net.Listener, serve func(net.Conn)) {
	var serving sync.WaitGroup
	defer serving.Wait()
	for ctx.Err() == nil {
		if conn, err := listener.Accept(); err == nil {
			serving.Go(func() { serve(conn) })
		} else if !errors.Is(err, net.ErrClosed) {
			exit.Complain(err)
			time.Sleep(acceptPause)
		}
	}
}

// relay returns only a failure to connect: one later on is for the two ends to notice.
func relay(ctx context.Context, near net.Conn, session *client.Session, port uint16) error {
	defer near.Close()
	far, err := session.DialPort(ctx, port)
	if err != nil {
		return err
	}
	defer far.Close()
	cut := func() {
		if socket, ok := near.(*net.TCPConn); ok {
			_ = socket.SetLinger(0) // a reset, so that a part does not pass for the whole
		}
		_, _ = near.Close(), far.Close()
	}
	defer context.AfterFunc(ctx, cut)()

	var upstream sync.WaitGroup
	defer upstream.Wait()
	upstream.Go(func() {
		// A server that has stopped reading may still have an answer on its way.
		if err := pass(far, near); isSocketError(err) {
			cut()
		}
	})
	if err := pass(near, far); err != nil {
		cut()
	}
	return nil
}

func pass(to, from net.Conn) error {
	// Bare, a socket cannot take the copy over and pass the other side's errors off as its own.
	if _, err := io.Copy(struct{ io.Writer }{to}, struct{ io.Reader }{from}); err != nil {
		return err
	}
	if half, ok := to.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}

func isSocketError(err error) bool {
	_, is := errors.AsType[*net.OpError](err)
	return is
}
