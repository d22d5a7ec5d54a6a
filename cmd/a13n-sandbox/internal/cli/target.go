package cli

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"
	"syscall"
	"unicode"

	"github.com/spf13/cobra"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/run"
	"a13n-sandbox/cmd/a13n-sandbox/internal/target"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	"a13n-sandbox/proto/sharedfile"
)

// A sessionTarget is the target of a command that needs extensions, and that a signal simply ends.
type sessionTarget struct {
	target.Flags
	// step labels the one that a command which changes files makes.
	step      string
	afterStep func(*sandbox.Sandbox, *client.Session)
}

func (s *sessionTarget) register(cmd *cobra.Command) {
	s.Register(cmd.Flags())
	s.RegisterSession(cmd.Flags())
}

func (s *sessionTarget) do(ctx context.Context, work func(context.Context, *client.Session) error) error {
	signals, ctx := run.CatchSignals(ctx)
	defer signals.Close()
	return s.InSession(ctx, target.Options{Extensions: true, Step: s.step, AfterStep: s.afterStep}, func(session *client.Session) error { return work(ctx, session) })
}

func printLine(out io.Writer, line string) error {
	_, err := io.WriteString(out, line+"\n")
	return endIfUnread(err)
}

// endIfUnread ends the program silently, as in any pipeline, if the reader of stdout has left.
func endIfUnread(err error) error {
	if sharedfile.IsUnread(err) && !errors.Is(err, client.ErrDisconnected) {
		return exit.KilledBy(syscall.SIGPIPE)
	}
	return err
}

// printable quotes a sandbox's text if it could drive a terminal, or pass for more than one line.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
