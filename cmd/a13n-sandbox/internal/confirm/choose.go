package confirm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
)

// CanChoose reports whether the user is at a terminal.
func CanChoose() bool { return tty.Is(os.Stdin) && tty.Is(os.Stderr) }

// Choose shows what, which is safe for a terminal, and returns the choice that the user types or begins to. No setting answers for them.
func Choose(ctx context.Context, what string, choices ...string) (string, error) {
	fmt.Fprintln(os.Stderr, what)
	for {
		fmt.Fprintf(os.Stderr, "Allow it? [%s] ", strings.Join(choices, "/"))
		typed, err := readLine(ctx, os.Stdin)
		if err != nil {
			fmt.Fprintln(os.Stderr) // no Enter has ended the line
			return "", &exit.Error{Code: exit.Declined, Cause: errors.New("not answered: it still waits")}
		}
		for _, choice := range choices {
			if typed != "" && strings.HasPrefix(choice, strings.ToLower(typed)) {
				return choice, nil
			}
		}
	}
}
