// Package console shows the terminal of a program that run has started on the user's own. Unlike exec's, it lets
// the program reach no further than its screen, can be left and come back to, and has keys of its own.
package console

import (
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
	"a13n-sandbox/cmd/internal/screen"
	"a13n-sandbox/cmd/internal/task"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/sharedfile"
)

// The console's own keys, as the user is told of them.
const (
	DetachKeys   = "Ctrl-] d"
	QuestionKeys = "Ctrl-] q"
)

const (
	// sequencePatience is how long the rest of a sequence is waited for, and so how late the Escape key arrives.
	sequencePatience = 25 * time.Millisecond
	// keepingPause is how long after new output the screen is noted for attach, should this program be killed.
	keepingPause = 5 * time.Second
	// unsentBytes is how much input may wait for a program that does not read, before the terminal is made to wait.
	unsentBytes = 16 << 20
	// unsentReplyBytes is where replies are dropped, or a program that asks and never reads could keep the user's keys from being read.
	unsentReplyBytes = 64 << 10

	pushTitle, popTitle = "\x1b[22;0t", "\x1b[23;0t"
)

// ErrDetached says that the user has left, or the terminal has closed, and the program runs on.
var ErrDetached = errors.New("detached")

// IsPresent reports whether a person is at this program's input and output.
func IsPresent() bool { return tty.Is(os.Stdin) && tty.Is(os.Stdout) }

// Size returns that of the user's terminal, or the classic size if it has none.
func Size() screen.Size {
	rows, columns := tty.Size()
	return screen.Size{Rows: rows, Columns: columns}
}

// Options say what a console shows beside the program.
type Options struct {
	// Sandbox is the name.
	Sandbox string
	// Returning draws the screen of a program that has been running.
	Returning bool
	// Notice, unless it is empty, is shown until the first key.
	Notice   string
	Approver Approver
}

// Attend shows process until it ends, and returns how it did. It restores the terminal, and leaves the
// program running, when it fails: with [ErrDetached], or with the cause of ctx.
func Attend(ctx context.Context, process *task.Process, o Options) (*eipv1.ProcessInfo, error) {
	resizes, stop := tty.Resizes()
	defer stop()
	replay := &task.Replay{Screen: screen.New(*process.Terminal)}
	if o.Returning {
		var err error
		if replay, err = process.Replay(ctx); err != nil {
			return nil, err
		}
	}
	restore, err := tty.Raw()
	if err != nil {
		return nil, err
	}
	defer restore()
	// At once, since a write to a terminal that has stopped may never return.
	defer context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, restore) })()

	c := &console{Options: o, process: process, screen: replay.Screen, offset: replay.Offset, notice: o.Notice}
	c.screen.Label = c.label()
	c.screen.Resize(Size())
	if c.put([]byte(pushTitle)); o.Returning {
		c.put(c.screen.Paint())
		c.put(c.screen.Retitle())
	}
	defer c.leave()
	c.process.Resize(ctx, c.screen.Size(), replay.HasGap)
	return c.run(ctx, resizes)
}

// A console belongs to the goroutine of run, which alone writes to the terminal.
type console struct {
	Options
	process *task.Process
	screen  *screen.Screen
	// offset is how much of the program's output screen has taken.
	offset uint64
	// unwritten is for the terminal, and unsent for the program.
	unwritten, unsent []byte

	keys decoder
	// prefix is how the terminal spelled the first of the console's keys, while the second is awaited.
	prefix []byte
	// notice lies over the screen, if isCovered.
	notice    string
	isCovered bool

	waiting []*eipv1.Question
	// asking is the question that is shown in place of the screen, or nil.
	asking *eipv1.Question
}

// A piece is output, or the count of bytes that were no longer kept.
type piece struct {
	output  []byte
	missing uint64
}

func (c *console) run(ctx context.Context, resizes <-chan os.Signal) (*eipv1.ProcessInfo, error) {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	pieces, sent, ended := make(chan piece), make(chan []byte), make(chan struct{})
	joined := c.process.Session.Join(ctx, c.process.Info, c.offset, client.Streams{
		Stdin:  &channelReader{ctx: ctx, from: sent},
		Stdout: writerFunc(func(output []byte) error { return send(ctx, pieces, piece{output: append([]byte{}, output...)}) }),
		Gap:    func(missing uint64) { _ = send(ctx, pieces, piece{missing: missing}) }, // the next write fails too
	})
	helpers.Go(func() {
		_, _ = joined.Wait() // asked again below
		close(ended)
	})
	questions := make(chan []*eipv1.Question)
	helpers.Go(func() {
		c.Approver.Watch(ctx, func(waiting []*eipv1.Question) { _ = send(ctx, questions, waiting) })
	})
	typed := readTerminal(ctx)

	var sequenceOver, keep <-chan time.Time
	for {
		if c.flush() != nil {
			return nil, ErrDetached
		}
		// While a question is open, the daemon keeps the program's output.
		var err error
		select {
		case p := <-when(c.asking == nil, pieces):
			if c.show(ctx, p); keep == nil {
				keep = time.After(keepingPause)
			}
		case data, isOpen := <-when(len(c.unsent) < unsentBytes, typed):
			if err = ErrDetached; isOpen {
				err = c.handle(ctx, c.keys.decode(data))
			}
			if sequenceOver = nil; c.keys.isHolding() {
				sequenceOver = time.After(sequencePatience)
			}
		case <-sequenceOver:
			err = c.handle(ctx, []input{c.keys.flush()})
		case when(len(c.unsent) > 0, sent) <- c.unsent:
			c.unsent = nil
		case waiting := <-questions:
			c.noteWaiting(waiting)
		case <-resizes:
			c.resize(ctx)
		case <-keep:
			keep = nil
			c.process.KeepScreen(c.screen, c.offset)
		case <-ended:
			return joined.Wait()
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
		if err != nil {
			c.process.KeepScreen(c.screen, c.offset)
			return nil, err
		}
	}
}

func (c *console) put(text []byte) { c.unwritten = append(c.unwritten, text...) }

// flush writes all in one piece, so that the notice does not flicker.
func (c *console) flush() error {
	if c.notice != "" && !c.isCovered && c.asking == nil {
		c.isCovered = true
		c.put(c.screen.Cover("a13n-sandbox: " + c.notice))
	}
	if len(c.unwritten) == 0 {
		return nil
	}
	_, err := sharedfile.Of(os.Stdout).Write(c.unwritten)
	c.unwritten = c.unwritten[:0]
	return err
}

func (c *console) uncover() {
	if c.isCovered {
		c.isCovered = false
		c.put(c.screen.Uncover())
	}
}

func (c *console) setNotice(text string) {
	c.uncover()
	c.notice = text
}

func (c *console) show(ctx context.Context, p piece) {
	c.uncover()
	c.put(c.screen.Take(p.output))
	if c.offset += uint64(len(p.output)) + p.missing; p.missing > 0 {
		c.setNotice(fmt.Sprintf("%d bytes of output were skipped", p.missing))
		c.process.Resize(ctx, c.screen.Size(), true)
	}
}

func (c *console) resize(ctx context.Context) {
	c.screen.Resize(Size())
	if c.uncover(); c.asking != nil {
		c.drawQuestion()
	}
	c.process.Resize(ctx, c.screen.Size(), false)
	c.process.KeepScreen(c.screen, c.offset)
}

// handle fails with [ErrDetached].
func (c *console) handle(ctx context.Context, inputs []input) error {
	// A key that came with those which open a question was pressed before the question could be read.
	wasAsking := c.asking != nil
	for _, in := range inputs {
		switch {
		case in.kind == reply, in.kind == inert:
			if len(c.unsent) < unsentReplyBytes {
				c.unsent = append(c.unsent, in.raw...)
			}
		case c.asking != nil:
			if wasAsking && in.kind == key {
				c.answer(ctx, in)
			}
		case c.prefix != nil && in.kind == key:
			if err := c.command(in); err != nil {
				return err
			}
			wasAsking = false
		case c.process.IsAgent && in.kind == key && in.control && in.letter == 'z':
			return ErrDetached // an agent would suspend itself, and has no shell to resume it
		case in.isPrefix():
			c.prefix = in.raw
			c.setNotice("d detaches, q opens a question that waits, Ctrl-] sends Ctrl-]")
		default:
			if c.unsent = append(c.unsent, in.raw...); in.kind == key {
				c.setNotice("")
			}
		}
	}
	return nil
}

// command takes the key after the prefix. One that means nothing goes to the program, with the prefix.
func (c *console) command(in input) error {
	prefix := c.prefix
	c.prefix = nil
	switch c.setNotice(""); {
	case in.letter == 'd':
		return ErrDetached
	case in.letter == 'q':
		c.openQuestion()
	case in.isPrefix():
		c.unsent = append(c.unsent, prefix...)
	case in.letter != esc:
		c.unsent = append(append(c.unsent, prefix...), in.raw...)
	}
	return nil
}

func (c *console) leave() {
	c.closeQuestion()
	c.setNotice("")
	c.put(c.screen.Leave())
	c.put([]byte(popTitle))
	_ = c.flush() // fails only once the terminal has closed
}
