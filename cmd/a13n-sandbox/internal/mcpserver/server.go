// Package mcpserver is `a13n-sandbox mcp`: sandboxes as tools of the Model Context Protocol.
//
// The agent is not trusted. Whatever it names goes through the operator's policy first.
package mcpserver

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync/atomic"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"a13n-sandbox/cmd/a13n-sandbox/internal/mcpserver/job"
	"a13n-sandbox/proto/sharedfile"
)

// instructions have a place for oneCommandHint.
const instructions = `Run commands and edit files in sandboxes, away from the user's machine.
For a task of several steps: sandbox_create, sandbox_copy the project in, work with sandbox_run and the file tools, ` +
	`sandbox_copy the results out, and sandbox_delete.%s
A call that would take long returns a job instead, and says how to wait for it. Its work goes on.
env_inspect tells which folders, hosts, secrets and presets this server allows. Only its operator can change that.`

// settings are the operator's flags that no sandbox is checked against.
type settings struct {
	keepBytes, maxCopyBytes uint64
	// maxWait is how long a call may last.
	maxWait time.Duration
	// include names the credentials of a project that the agent may have.
	include []string
}

type server struct {
	*policy
	settings
	// life ends before the server waits for the calls that are under way.
	life        context.Context
	connections *connections
	jobs        *job.Table
	// writing is by sandbox.
	writing turns
	// delivering has one name, "", and is taken to write to the host's folders.
	delivering turns
	// creating counts the sandboxes that the engine may not list yet.
	creating atomic.Int64
}

// serve returns when the client hangs up or ctx ends, and every command has ended.
func serve(ctx context.Context, version string, p *policy, offered []tool, set settings) error {
	s := &server{policy: p, settings: set, life: ctx, connections: newConnections(p), jobs: job.NewTable(int64(set.keepBytes))}
	defer s.connections.close()
	defer s.jobs.Close() // first: it kills through the connections

	err := s.front(version, offered).Run(ctx, stdio(sharedfile.Of(os.Stdin), sharedfile.Of(os.Stdout)))
	// A write to a client that has left makes the SDK close our pipe, and it reports either.
	if ctx.Err() != nil || sharedfile.IsUnread(err) || errors.Is(err, io.ErrClosedPipe) {
		return nil
	}
	return err
}

func (s *server) front(version string, offered []tool) *mcp.Server {
	front := mcp.NewServer(&mcp.Implementation{Name: "a13n-sandbox", Version: version}, &mcp.ServerOptions{
		Instructions: fmt.Sprintf(instructions, oneCommandHint(s.system)),
		Capabilities: &mcp.ServerCapabilities{Tools: new(mcp.ToolCapabilities)},
	})
	for _, t := range offered {
		t.add(s, front, t.describe())
	}
	front.AddReceivingMiddleware(dropNulls)
	return front
}
