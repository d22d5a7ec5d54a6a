package kubeapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/coder/websocket"
)

// execProtocol is the first that can end a command's input. Kubernetes has it from 1.30 on.
const execProtocol = "v5.channel.k8s.io"

// Each message starts with its channel. That of closeChannel names the one to close.
const (
	stdinChannel  = 0
	stdoutChannel = 1
	stderrChannel = 2
	statusChannel = 3
	closeChannel  = 255
)

const (
	// maxComplaintBytes are kept of a refusal, and of a command's stderr.
	maxComplaintBytes = 16 << 10
	chunkBytes        = 32 << 10
	// idlePause keeps a load balancer from dropping a quiet stream.
	idlePause = 30 * time.Second
)

// A Command is run in a container. Either stream may be nil.
type Command struct {
	Pod, Container string
	Argv           []string
	Stdin          io.Reader
	Stdout         io.Writer
}

// Exec returns once the command has ended, and fails with what it wrote to stderr unless it has succeeded.
// It does not wait for a read of Stdin that is under way. If one fails, the command is cut off.
func (c *Client) Exec(ctx context.Context, command Command) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	query := url.Values{"container": {command.Container}, "command": command.Argv, "stdout": {"true"}, "stderr": {"true"}}
	if command.Stdin != nil {
		query.Set("stdin", "true")
	}
	var conn *websocket.Conn
	err := c.attempt(ctx, func(header http.Header) (err error) {
		var response *http.Response
		conn, response, err = websocket.Dial(ctx, c.urlOf(query, "pods", command.Pod, "exec"),
			&websocket.DialOptions{HTTPClient: c.http, HTTPHeader: header, Subprotocols: []string{execProtocol}})
		if err != nil && response != nil && response.StatusCode != http.StatusSwitchingProtocols {
			return refusalIn(response)
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("reach the pod %s: %w", command.Pod, err)
	}
	defer conn.CloseNow() //nolint:errcheck // the status has told how it went
	conn.SetReadLimit(-1) // a message is streamed
	go keepAlive(ctx, conn)
	if command.Stdin != nil {
		go func() {
			if err := sendInput(ctx, conn, command.Stdin); err != nil {
				cancel(err)
			}
		}()
	}
	if err = receive(ctx, conn, cmp.Or(command.Stdout, io.Discard)); err != nil && ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// sendInput fails only if input does. Why a write has failed, receive finds out.
func sendInput(ctx context.Context, conn *websocket.Conn, input io.Reader) error {
	message := make([]byte, 1+chunkBytes)
	for {
		n, err := input.Read(message[1:])
		if n > 0 && conn.Write(ctx, websocket.MessageBinary, message[:1+n]) != nil {
			return nil //nolint:nilerr // as above
		} else if errors.Is(err, io.EOF) {
			_ = conn.Write(ctx, websocket.MessageBinary, []byte{closeChannel, stdinChannel})
			return nil
		} else if err != nil {
			return err
		}
	}
}

func keepAlive(ctx context.Context, conn *websocket.Conn) {
	for ticks := time.Tick(idlePause); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if conn.Ping(ctx) != nil {
				return
			}
		}
	}
}

func receive(ctx context.Context, conn *websocket.Conn, stdout io.Writer) error {
	var said, status strings.Builder
	buffer := make([]byte, chunkBytes)
	for {
		_, message, err := conn.Reader(ctx)
		if err != nil {
			return outcome(status.String(), said.String(), err)
		}
		if _, err := io.ReadFull(message, buffer[:1]); err != nil {
			continue // it is empty, or the next read fails too
		}
		switch buffer[0] {
		case stdoutChannel:
			_, err = io.CopyBuffer(struct{ io.Writer }{stdout}, message, buffer)
		case stderrChannel:
			err = keepStart(&said, message)
		case statusChannel:
			err = keepStart(&status, message)
		default:
			_, err = io.Copy(io.Discard, message)
		}
		if err != nil {
			return err
		}
	}
}

func keepStart(kept *strings.Builder, message io.Reader) error {
	_, err := io.Copy(kept, io.LimitReader(message, int64(maxComplaintBytes-kept.Len())))
	if err == nil {
		_, err = io.Copy(io.Discard, message)
	}
	return err
}

// outcome takes a stream that has ended without a status for a failure: its output may be cut short.
func outcome(status, said string, end error) error {
	var result struct{ Status, Message string }
	switch err := json.Unmarshal([]byte(status), &result); {
	case err != nil:
		return fmt.Errorf("the connection to the pod has ended: %w", end)
	case result.Status == "Success":
		return nil
	default:
		return errors.New(cmp.Or(strings.TrimSpace(said), result.Message, "the command has failed"))
	}
}
