// Package confirm asks the user before something that exposes or destroys.
package confirm

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"strings"

	"github.com/spf13/pflag"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
	"a13n-sandbox/cmd/internal/userconfig"
)

// Flags are the command line's part in a confirmation.
type Flags struct {
	// Yes answers beforehand.
	Yes bool
}

// Register adds --yes.
func (f *Flags) Register(set *pflag.FlagSet) {
	set.BoolVarP(&f.Yes, "yes", "y", false, "do not ask for confirmation")
}

// Ask shows what will happen, in whole sentences, and returns nil if the user agrees or has agreed beforehand.
// A refusal is an [exit.Error] of code [exit.Declined], and the lack of a terminal one of [exit.CannotAsk].
func (f *Flags) Ask(ctx context.Context, what string) error {
	if f.Yes || os.Getenv("A13N_SANDBOX_YES") == "1" {
		return nil
	}
	if config, err := userconfig.Load(); err != nil || config.Trusted {
		return err
	}
	what = exit.Printable(strings.TrimSpace(what))
	keyboard, screen := os.Stdin, os.Stderr
	switch {
	case tty.Is(keyboard) && tty.Is(screen):
	case tty.Is(keyboard) || tty.Is(screen):
		// A pipe on stdin is the command's, and a question in a log would go unseen.
		var err error
		if keyboard, screen, err = tty.Open(); err != nil {
			return cannotAsk(what)
		}
		defer keyboard.Close()
		defer screen.Close()
	default:
		return cannotAsk(what)
	}

	ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
	defer stop()
	fmt.Fprintf(screen, "%s\nContinue? [y/N] ", what)
	answer, err := readLine(ctx, keyboard)
	if err != nil {
		fmt.Fprintln(screen) // no Enter has ended the line
	} else if strings.EqualFold(answer, "y") || strings.EqualFold(answer, "yes") {
		return nil
	}
	return &exit.Error{Code: exit.Declined, Cause: errors.New("not confirmed: nothing was done")}
}

func cannotAsk(what string) error {
	return &exit.Error{Code: exit.CannotAsk, Cause: fmt.Errorf(
		"%s\nThere is no terminal to confirm this on. Add --yes, set A13N_SANDBOX_YES=1, or put trusted = true in ~/.config/a13n-sandbox/config.toml", what)}
}

// readLine takes nothing beyond the line. Once ctx ends, its read lasts until the program does.
func readLine(ctx context.Context, keyboard io.Reader) (string, error) {
	var line []byte
	done := make(chan error, 1)
	go func() {
		var key [1]byte
		for {
			// A console ends a line with both.
			if _, err := io.ReadFull(keyboard, key[:]); err != nil || key[0] == '\n' || key[0] == '\r' && runtime.GOOS != "windows" {
				done <- err
				return
			}
			line = append(line, key[0])
		}
	}()
	select {
	case err := <-done:
		return strings.TrimSpace(string(line)), err
	case <-ctx.Done():
		return "", ctx.Err()
	}
}

// Warn prints a line on stderr, in red if that is a terminal which wants colour.
func Warn(text string) { fmt.Fprintln(os.Stderr, Red(os.Stderr, exit.Printable(text))) }

// Red colours text if out is a terminal which wants colour.
func Red(out io.Writer, text string) string {
	if WantsColour(out) {
		return "\x1b[31m" + text + "\x1b[0m"
	}
	return text
}

// WantsColour reports whether out is a terminal which does.
func WantsColour(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && tty.Is(file) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
