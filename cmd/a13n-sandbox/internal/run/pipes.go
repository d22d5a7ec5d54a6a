package run

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"

	"a13n-sandbox/cmd/a13n-sandbox/internal/exit"
	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
	"a13n-sandbox/cmd/internal/screen"
	"a13n-sandbox/cmd/internal/task"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/sharedfile"
)

// Guarded returns a writer to file for what a sandbox prints. A terminal gets only text and colours, and anything else every byte.
func Guarded(file *os.File) io.Writer {
	if tty.Is(file) {
		return screen.NewTextWriter(sharedfile.Of(file))
	}
	return sharedfile.Of(file)
}

// Pipe joins this program's streams and signals to process, and returns how that ended. If it fails, the process runs on,
// unless nobody reads its output any more.
func Pipe(ctx context.Context, process *task.Process, signals *Signals) (*eipv1.ProcessInfo, error) {
	streams := client.Streams{Stdin: stdin{}, Stdout: Guarded(os.Stdout), Stderr: Guarded(os.Stderr), Gap: markGap}
	if process.Terminal != nil {
		streams.Stdin = nil // its end would be Ctrl-D
	} else if process.IsAgent && tty.Is(os.Stdin) {
		streams.Stdin = strings.NewReader("") // it would wait for the end of what is typed
	}
	passTo := signals.hold()
	joined := process.Session.Join(ctx, process.Info, 0, streams)
	passTo(joined)
	return wait(ctx, process.Session, joined)
}

func wait(ctx context.Context, session *client.Session, joined *client.Process) (*eipv1.ProcessInfo, error) {
	ended, err := joined.Wait()
	if sharedfile.IsUnread(err) && !errors.Is(err, client.ErrDisconnected) {
		// As in any pipeline. If these fail, the next run tells of the process.
		_ = joined.Signal(ctx, eipv1.Signal_KILL)
		_, _ = session.ProcessRelease(ctx, &eipv1.ProcessReleaseParams{Handle: joined.Handle()})
		return nil, exit.KilledBy(syscall.SIGPIPE)
	}
	return ended, err
}

// PipeAll is Pipe for several processes, each of which gets all of stdin. Each line of their output starts with one of labels.
func PipeAll(ctx context.Context, processes []*task.Process, labels []string, signals *Signals) ([]*eipv1.ProcessInfo, error) {
	var (
		joined   []*client.Process
		inputs   []*io.PipeWriter
		waiting  sync.WaitGroup
		endings  = make([]*eipv1.ProcessInfo, len(processes))
		failures = make([]error, len(processes))
	)
	passTo := signals.hold()
	for i, process := range processes {
		input, feed := io.Pipe()
		stdout, stderr := NewLabelled(os.Stdout, labels[i]), NewLabelled(os.Stderr, labels[i])
		one := process.Session.Join(ctx, process.Info, 0, client.Streams{Stdin: input, Stdout: stdout, Stderr: stderr, Gap: markGap})
		joined, inputs = append(joined, one), append(inputs, feed)
		waiting.Go(func() {
			endings[i], failures[i] = wait(ctx, process.Session, one)
			_, _, _ = input.Close(), stdout.Close(), stderr.Close() // a failed write has ended the wait
		})
	}
	passTo(joined...)
	go shareInput(inputs) // nothing can end a read of stdin
	waiting.Wait()
	return endings, errors.Join(failures...)
}

func shareInput(inputs []*io.PipeWriter) {
	var err error
	if tty.Is(os.Stdin) {
		err = io.EOF
	}
	for buffer := make([]byte, 32<<10); err == nil; {
		var n int
		n, err = stdin{}.Read(buffer)
		for _, input := range inputs {
			if n > 0 {
				_, _ = input.Write(buffer[:n]) // fails once its process has ended
			}
		}
	}
	for _, input := range inputs {
		_ = input.CloseWithError(err) // never fails
	}
}

// A Labelled writer is [Guarded], and starts each line with a label. Lines of several of them do not mix.
type Labelled struct {
	to    io.Writer
	label string
	line  []byte
}

// NewLabelled returns one that must be closed.
func NewLabelled(file *os.File, label string) *Labelled {
	return &Labelled{to: Guarded(file), label: label + " | "}
}

func (l *Labelled) Write(p []byte) (int, error) {
	const longestLine = 1 << 20
	for part := range bytes.Lines(p) {
		if l.line = append(l.line, part...); part[len(part)-1] == '\n' || len(l.line) > longestLine {
			if err := l.Close(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

// Close writes a line that has not ended.
func (l *Labelled) Close() error {
	if len(l.line) == 0 {
		return nil
	}
	_, err := io.WriteString(l.to, l.label+strings.TrimSuffix(string(l.line), "\n")+"\n")
	l.line = l.line[:0]
	return err
}
