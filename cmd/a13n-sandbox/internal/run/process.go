package run

import (
	"context"
	"maps"
	"slices"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A Process is a command that has started, in a sandbox that was made for it.
type Process interface {
	Signal(context.Context, eipv1.Signal_Enum) error
	// Wait returns once the command has ended, its output is written and its sandbox is gone. Call it exactly once.
	// However the command ended is no error: that is in the status.
	Wait() (*eipv1.ProcessInfo, error)
}

// StartWith starts the command on streams, and leaves this program's own, and its signals, alone.
// finish is called once: when the command has ended, or has failed to start.
func (c *Command) StartWith(ctx context.Context, session *client.Session, streams client.Streams, finish func(error) error) (Process, error) {
	request, err := c.request(session.Descriptor().GetWorkingDirectory())
	if err == nil {
		err = checkDirectory(ctx, session, c.Directory, request.GetCwd())
	}
	if err != nil {
		return nil, finish(err)
	}
	process, err := c.start(ctx, session, request, streams)
	if err != nil {
		return nil, finish(err)
	}
	return &finishing{process, finish}, nil
}

type finishing struct {
	*client.Process
	finish func(error) error
}

func (f *finishing) Wait() (*eipv1.ProcessInfo, error) {
	ended, err := f.Process.Wait()
	return ended, f.finish(err)
}

// Environment returns the variables that the command is given, by name.
func (c *Command) Environment() (map[string]string, error) {
	environment, err := c.environment()
	return environment.GetSet(), err
}

// VariableNames lists the Environment of a command that has passed [Command.Check].
func (c *Command) VariableNames() []string {
	environment, _ := c.Environment()
	return slices.Sorted(maps.Keys(environment))
}
