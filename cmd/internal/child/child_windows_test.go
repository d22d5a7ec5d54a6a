package child

import (
	"context"
	"io"
	"os"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestMain plays a program that starts another, which says so and then waits for the end of its input.
func TestMain(m *testing.M) {
	switch os.Args[len(os.Args)-1] {
	case "parent":
		_, _ = os.Stdin.Read(make([]byte, 1))
		cmd := exec.Command(os.Args[0], "grandchild")
		cmd.Stdin, cmd.Stdout = os.Stdin, os.Stdout
		_ = cmd.Run()
	case "grandchild":
		_, _ = os.Stdout.WriteString("!")
		_, _ = io.Copy(io.Discard, os.Stdin)
	default:
		m.Run()
	}
}

func TestACancelEndsAllThatWasStarted(t *testing.T) {
	input, feed, err := os.Pipe()
	require.NoError(t, err)
	defer feed.Close()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0], "parent")
	Shield(cmd)
	// Run returns only once nothing has the other end of this pipe.
	cmd.Stdin, cmd.Stdout = input, canceller(cancel)
	_, err = feed.WriteString("\n")
	require.NoError(t, err)
	require.Error(t, Run(cmd))
}

type canceller func()

func (c canceller) Write(p []byte) (int, error) {
	c()
	return len(p), nil
}

func TestAShellGetsTheLineAsItIs(t *testing.T) {
	output, err := Shell(`echo "a  b"& echo c`).Output()
	require.NoError(t, err)
	require.Equal(t, "\"a  b\"\r\nc\r\n", string(output))
}
