package doctor

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// mark lies in the workspace, which every driver's checkpoints and steps cover.
const mark = sandbox.Workspace + "/mark"

// A check is one line of a trial.
type check struct {
	// shows is what its success means.
	name, shows string
	run         func(context.Context) error
	// isNeeded says that no other can follow its failure.
	isNeeded bool
}

func (t *trial) checks() []check {
	return []check{
		{"plan", "the driver answers", bounded(t.planAll), true},
		{"create", "a sandbox starts, with each limit that the driver has", t.createBox, true},
		{"exec", "a command has its input, its output and its exit code", bounded(t.exec), true},
		{"terminal", "a command has a terminal", bounded(t.terminal), false},
		{"copy", "a file goes in and comes out unchanged", bounded(t.copy), false},
		{"undo", "a step is taken back", bounded(t.undo), false},
		{"rollback", "a checkpoint is restored", bounded(t.rollback), false},
		{"restart", "files outlast a stop", bounded(t.restart), false},
		{"reset", "the workspace is as new", t.reset, false},
		{"public", "a sandbox starts under the rules of a public network; nothing is dialled", t.onNetwork(sandbox.NetworkPublic, nil), false},
		{"policy", "a sandbox starts behind a gateway; nothing is dialled", t.onNetwork(sandbox.NetworkListed, []string{"allowed.invalid"}), false},
	}
}

func bounded(run func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		ctx, cancel := context.WithTimeoutCause(ctx, checkPatience, fmt.Errorf("there was no answer in %s", checkPatience))
		defer cancel()
		return run(ctx)
	}
}

func (t *trial) createBox(ctx context.Context) (err error) {
	t.box, err = t.create(ctx, t.plan)
	return err
}

// expect runs a command, and compares its stdout, its stderr and its exit code with want.
func expect(ctx context.Context, box *sandbox.Sandbox, request *eipv1.CommandRequest, stdin, want string) error {
	connection, err := box.Connect(ctx, sandbox.Use{Commands: true})
	if err != nil {
		return err
	}
	defer connection.Close()
	var stdout, stderr strings.Builder
	streams := client.Streams{Stdout: &stdout, Stderr: &stderr}
	if stdin != "" {
		streams.Stdin = strings.NewReader(stdin)
	}
	ended, err := connection.Session.Run(ctx, request, streams)
	if err != nil {
		return err
	} else if status := ended.GetStatus(); status.ExitCode == nil {
		return fmt.Errorf("the command was ended: %v", status)
	} else if got := fmt.Sprintf("%s|%s|%d", &stdout, &stderr, status.GetExitCode()); got != want {
		return fmt.Errorf("its output, errors and exit code are %.200q, and should be %q", got, want)
	}
	return nil
}

func shell(script string) *eipv1.CommandRequest { return client.Argv("/bin/sh", "-c", script) }

func (t *trial) exec(ctx context.Context) error {
	return expect(ctx, t.box, shell(`read -r line; printf %s "$line"; printf said >&2; exit 7`), "a 'é' $b\n", "a 'é' $b|said|7")
}

func (t *trial) terminal(ctx context.Context) error {
	request := shell("test -t 0 && echo yes")
	request.Terminal = &eipv1.Terminal{Rows: 24, Columns: 80}
	return expect(ctx, t.box, request, "", "yes\r\n||0")
}

// copy sends more than any pipe on the way holds.
func (t *trial) copy(ctx context.Context) error {
	const path = sandbox.Workspace + "/copied"
	connection, err := t.box.Connect(ctx, sandbox.Use{})
	if err != nil {
		return err
	}
	defer connection.Close()
	var received bytes.Buffer
	sent := make([]byte, 2<<20)
	_, _ = rand.Read(sent) // never fails
	if _, err := connection.Session.Upload(ctx, bytes.NewReader(sent), &eipv1.FileOpenWriterParams{Path: path, Mode: eipv1.WriteMode_CREATE}); err != nil {
		return err
	} else if _, err := connection.Session.Download(ctx, &received, &eipv1.FileOpenReaderParams{Path: path}); err != nil {
		return err
	} else if !bytes.Equal(sent, received.Bytes()) {
		return errors.New("other bytes came back")
	}
	return nil
}

// outlasts writes the mark, and requires that it is the same after each of the changes has been made.
func (t *trial) outlasts(ctx context.Context, word string, changes ...func() error) error {
	if err := t.write(ctx, word); err != nil {
		return err
	}
	for _, change := range changes {
		if err := change(); err != nil {
			return err
		}
	}
	return expect(ctx, t.box, shell("read -r word <"+mark+"; printf %s $word"), "", word+"||0")
}

func (t *trial) write(ctx context.Context, word string) error {
	return expect(ctx, t.box, shell("echo "+word+" >"+mark), "", "||0")
}

func (t *trial) undo(ctx context.Context) error {
	return t.outlasts(ctx, "before",
		func() error {
			_, err := t.box.Steps(ctx) // which records the write
			return err
		},
		func() error { return t.write(ctx, "after") },
		func() error {
			_, err := t.box.Undo(ctx, sandbox.UndoOptions{})
			return err
		})
}

func (t *trial) rollback(ctx context.Context) error {
	const tag = "saved"
	return t.outlasts(ctx, tag,
		func() error {
			_, err := t.box.Checkpoint(ctx, tag, 0)
			return err
		},
		func() error { return t.write(ctx, "later") },
		func() error { return t.box.Rollback(ctx, tag) })
}

func (t *trial) restart(ctx context.Context) error {
	return t.outlasts(ctx, "kept", func() error { return t.box.Stop(ctx) })
}

func (t *trial) reset(ctx context.Context) error {
	if err := t.write(ctx, "old"); err != nil {
		return err
	} else if err := t.box.Reset(ctx, "", nil); err != nil {
		return err
	}
	return expect(ctx, t.box, shell("test ! -e "+mark), "", "||0")
}

// onNetwork makes another sandbox, so that a kernel which lacks what a network needs hides no other result.
func (t *trial) onNetwork(network sandbox.Network, hosts []string) func(context.Context) error {
	return func(ctx context.Context) error {
		if t.can.WhyOnlyOpen != "" {
			return skip(t.can.WhyOnlyOpen)
		}
		spec := t.spec
		spec.Network, spec.AllowHosts = network, hosts
		plan, err := t.manager.Plan(ctx, spec, nil)
		if err != nil {
			return err
		}
		box, err := t.create(ctx, plan)
		if err != nil {
			return err
		}
		connection, err := box.Connect(ctx, sandbox.Use{})
		if err != nil {
			return err
		}
		defer connection.Close()
		if !connection.HasGateway() && (hosts != nil || !box.BlocksPrivate) {
			return errors.New("nothing enforces its network")
		}
		return expect(ctx, box, shell("exit 0"), "", "||0")
	}
}
