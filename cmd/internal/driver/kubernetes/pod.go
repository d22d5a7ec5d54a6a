package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/kubeapi"
	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	// maxStartTime includes the wait for a node, and the pull of the image.
	maxStartTime = 20 * time.Minute
	// A pod is looked at after firstPause, and then ever less often.
	firstPause   = 100 * time.Millisecond
	longestPause = 2 * time.Second
	// relayPatience is how long a relay may take to notice that we have hung up.
	relayPatience = 2 * time.Second
	leasePause    = 30 * time.Second
)

// watch calls isDone with the pod, or with nil if it is gone, until that returns true or an error.
func watch(ctx context.Context, api *kubeapi.Client, name string, isDone func(*kubeapi.Pod) (bool, error)) error {
	const tolerated = 30 // failures in a row, as while an API server restarts
	for pause, failures := firstPause, 0; ; pause = min(pause+pause/20, longestPause) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		found, err := api.Pods().Get(ctx, name)
		if code := kubeapi.CodeOf(err); err != nil && (code == 0 || code >= http.StatusInternalServerError) && failures < tolerated {
			pause, failures = longestPause, failures+1
			continue
		} else if err != nil {
			return cmp.Or(context.Cause(ctx), err)
		}
		failures = 0
		if done, err := isDone(found); done || err != nil {
			return err
		}
	}
}

// awaitStart returns the pod once its containers run.
func (p pod) awaitStart(ctx context.Context) (started *kubeapi.Pod, _ error) {
	ctx, cancel := context.WithTimeoutCause(ctx, maxStartTime, fmt.Errorf("its pod has not started in %v", maxStartTime))
	defer cancel()
	isThrottled := false
	tell := sync.OnceFunc(func() { sandbox.Warn(ctx, "The sandbox waits for a node: "+whyUnscheduled(started)) })
	err := watch(ctx, p.api, p.Name, func(found *kubeapi.Pod) (bool, error) {
		if loss := p.lossOf(found); loss != "" {
			return false, errors.New(loss)
		} else if started = found; whyUnscheduled(found) != "" {
			tell()
		}
		for _, c := range slices.Concat(found.Status.InitContainers, found.Status.Containers) {
			waiting := cmp.Or(c.State.Waiting, new(kubeapi.ContainerState))
			// The kubelet refuses pulls that come too fast, and tries them again.
			isThrottled = isThrottled || strings.Contains(waiting.Message, "QPS exceeded")
			if isPull := strings.Contains(waiting.Reason, "ImagePull"); isPull && !isThrottled || !isPull && strings.HasSuffix(waiting.Reason, "Error") || waiting.Reason == "InvalidImageName" {
				return false, errors.New(cmp.Or(waiting.Message, waiting.Reason))
			}
		}
		if end := statusIn(found, keeperName).State.Terminated; end != nil {
			return false, fmt.Errorf("%w (%s): %.500q", errNoKeeper, end.Reason, end.Message)
		}
		return isRunning(found, sandboxName) && isRunning(found, keeperName), nil
	})
	return started, err
}

func whyUnscheduled(found *kubeapi.Pod) string {
	for _, condition := range found.Status.Conditions {
		if condition.Reason == "Unschedulable" {
			return condition.Message
		}
	}
	return ""
}

func statusIn(found *kubeapi.Pod, container string) kubeapi.ContainerStatus {
	for _, c := range found.Status.Containers {
		if c.Name == container {
			return c
		}
	}
	return kubeapi.ContainerStatus{}
}

func isRunning(found *kubeapi.Pod, container string) bool {
	return statusIn(found, container).State.Running != nil
}

// lossOf takes what the cluster has under p's name, and says why the sandbox's files are gone, if so.
func (p pod) lossOf(found *kubeapi.Pod) string {
	if found == nil || found.UID != p.UID {
		return "its pod was deleted or evicted"
	}
	for _, condition := range found.Status.Conditions {
		if condition.Type == "DisruptionTarget" && condition.Status == "True" && !found.Deleted.IsZero() {
			return "its pod was evicted: " + condition.Message
		}
	}
	switch status := found.Status; {
	case !found.Deleted.IsZero():
		return "its pod was deleted"
	case status.Phase == "Failed" && status.Reason != "":
		return fmt.Sprintf("its pod has ended (%s): %s", status.Reason, strings.TrimSpace(status.Message))
	}
	for _, c := range slices.Concat(found.Status.InitContainers, found.Status.Containers) {
		// Without its keeper it loses only its checkpoints.
		if end := c.State.Terminated; end != nil && c.Name != keeperName && (c.Name == sandboxName || end.ExitCode != 0) {
			return strings.TrimSuffix(fmt.Sprintf("its container %q has ended (%s, exit code %d): %.500q", c.Name, end.Reason, end.ExitCode, strings.TrimSpace(end.Message)), `: ""`)
		}
	}
	return ""
}

func (p pod) command(container string, args ...string) kubeapi.Command {
	program := imageDaemon
	if container == sandboxName {
		program = p.in(launch.PodDaemon)
	}
	return kubeapi.Command{Pod: p.Name, Container: container, Argv: append([]string{program}, args...)}
}

// run has the daemon's program do one of the verbs of [launch.PodCommand]. Either stream may be nil.
func (p pod) run(ctx context.Context, container string, stdin io.Reader, stdout io.Writer, verb string, args ...string) error {
	command := p.command(container, append([]string{launch.PodCommand, verb}, args...)...)
	command.Stdin, command.Stdout = stdin, stdout
	if err := p.api.Exec(ctx, command); err != nil && ctx.Err() == nil {
		return errors.New(strings.TrimPrefix(err.Error(), "a13n-envd failed: "))
	}
	return context.Cause(ctx)
}

// output streams what a verb prints. A failure is the reader's, and its Close ends the command.
func (p pod) output(ctx context.Context, container, verb string, args ...string) io.ReadCloser {
	reader, writer := io.Pipe()
	go func() { _ = writer.CloseWithError(p.run(ctx, container, nil, writer, verb, args...)) }()
	return reader
}

// A relay is a connection to a socket in a container.
type relay struct {
	net.Conn
	cut  context.CancelFunc
	done chan struct{}
	// err is valid after done.
	err error
}

func (p pod) relay(container, flag, socket string) *relay {
	ours, theirs := net.Pipe()
	ctx, cut := context.WithCancel(context.Background())
	r := &relay{Conn: ours, cut: cut, done: make(chan struct{})}
	command := p.command(container, "relay", flag, socket)
	command.Stdin, command.Stdout = theirs, theirs
	go func() {
		defer close(r.done)
		defer theirs.Close()
		r.err = p.api.Exec(ctx, command)
	}()
	return r
}

// hangUp returns once the relay has ended.
func (r *relay) hangUp() {
	defer r.cut()
	_ = r.Close() // a pipe's cannot fail
	defer time.AfterFunc(relayPatience, r.cut).Stop()
	<-r.done
}

// explain hangs up, and prefers the relay's own failure to that of a read or a write.
func (r *relay) explain(ctx context.Context, err error) error {
	r.hangUp()
	return cmp.Or(context.Cause(ctx), r.err, err)
}

// dial reaches the daemon of the sandbox with that ID. ctx bounds only that.
func (p pod) dial(ctx context.Context, id string) (*sandbox.Link, error) {
	r := p.relay(sandboxName, launch.RelayNow, p.paths().Socket())
	device, err := guest.Greet(ctx, id, r)
	if err != nil {
		return nil, r.explain(ctx, err)
	}
	return &sandbox.Link{Device: device, Lost: r.done, Close: func() {
		_ = device.Close() // nothing is in doubt: each call has had its own answer
		r.hangUp()
	}}, nil
}

// order returns once a container's supervisor has carried it out. The caller hangs up. ctx bounds only the wait.
func (p pod) order(ctx context.Context, container string, order launch.Order) (*relay, error) {
	socket := keeperSocket
	if container == sandboxName {
		socket = p.in(launch.PodState, orderSocket)
	}
	r := p.relay(container, launch.RelayTo, socket)
	defer context.AfterFunc(ctx, r.cut)()
	var reply launch.Reply
	err := json.NewEncoder(r).Encode(order)
	if err == nil {
		err = json.NewDecoder(io.LimitReader(r, maxImageBytes)).Decode(&reply)
	}
	switch {
	case err != nil:
		return nil, r.explain(ctx, err)
	case reply.Error != "":
		r.hangUp()
		return nil, errors.New(reply.Error)
	}
	go func() { _, _ = io.Copy(io.Discard, r) }() // the rest of the reply's line
	return r, nil
}

// tell is for an order to the sandbox's supervisor that does not last.
func (p pod) tell(ctx context.Context, order launch.Order) error {
	r, err := p.order(ctx, sandboxName, order)
	if err == nil {
		r.hangUp()
	}
	return err
}

// holding keeps the sandbox's processes still during work, and fails if they may have gone on before it ended.
func (p pod) holding(ctx context.Context, work func() error) error {
	r, err := p.order(ctx, sandboxName, launch.Order{Verb: launch.Hold})
	if err != nil {
		return err
	}
	defer r.hangUp()
	sandbox.Step(ctx, "frozen")
	if err := work(); err != nil {
		return err
	}
	select {
	case <-r.done:
		return fmt.Errorf("the sandbox's processes were not held still to the end: %w", cmp.Or(r.err, io.EOF))
	default:
		return nil
	}
}

// lease keeps a container running until release is called or this process ends.
func (p pod) lease(ctx context.Context, container string) (release func(), _ error) {
	r, err := p.order(ctx, container, launch.Order{Verb: launch.Lease})
	if err != nil {
		return nil, err
	}
	go func() {
		for ticks := time.Tick(leasePause); ; {
			select {
			case <-ticks:
				_, _ = r.Write([]byte{'\n'}) // a relay that fails is done
			case <-r.done:
				return
			}
		}
	}()
	return r.hangUp, nil
}
