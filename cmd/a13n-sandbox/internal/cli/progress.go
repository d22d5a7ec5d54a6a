package cli

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
	"a13n-sandbox/cmd/internal/copying"
	"a13n-sandbox/cmd/internal/sandbox"
)

// A progress is a bar on stderr.
type progress struct {
	screen *mpb.Progress
	bar    *mpb.Bar
}

// newProgress shows a spinner if the size is zero, which is unknown, and nothing if stderr is no terminal.
func newProgress(name string, size func() int64) copying.Meter {
	if !tty.Is(os.Stderr) {
		return copying.Unmetered{}
	}
	total := size()
	var style mpb.BarFillerBuilder = mpb.BarStyle()
	if total == 0 {
		style = mpb.SpinnerStyle().PositionLeft()
	}
	p := &progress{screen: mpb.New(mpb.WithOutput(os.Stderr))}
	// The total is only an estimate. Set afterwards, reaching it does not complete the bar.
	p.bar = p.screen.New(0, style,
		mpb.BarFillerOnComplete("done"),
		mpb.PrependDecorators(decor.Name(printable(filepath.Base(name)))),
		mpb.AppendDecorators(decor.CurrentKibiByte("% .1f"), decor.Name("  "), decor.AverageSpeed(decor.SizeB1024(0), "% .1f")),
	)
	p.bar.SetTotal(total, false)
	return p
}

func (p *progress) Add(bytes int) { p.bar.IncrBy(bytes) }

func (p *progress) Finish(err error) {
	if err != nil {
		p.bar.Abort(false)
	} else {
		p.bar.SetTotal(-1, true)
	}
	p.screen.Wait()
}

// A lateProgress appears only for work that takes a while.
type lateProgress struct {
	name  string
	start time.Time
	bytes int
	shown copying.Meter
}

func (p *lateProgress) Add(bytes int) {
	switch {
	case p.shown != nil:
		p.shown.Add(bytes)
	case p.start.IsZero():
		p.start, p.bytes = time.Now(), bytes
	default:
		if p.bytes += bytes; time.Since(p.start) > time.Second {
			p.shown = newProgress(p.name, func() int64 { return 0 })
			p.shown.Add(p.bytes)
		}
	}
}

func (p *lateProgress) Finish(err error) {
	if p.shown != nil {
		p.shown.Finish(err)
	}
}

// tellingOfWaits says once that another command holds a lock.
func tellingOfWaits(ctx context.Context) context.Context {
	var once sync.Once
	observer := sandbox.ObserverOf(ctx)
	observer.Wait = func(name string) { once.Do(func() { tell("waiting for another command that is using %q", name) }) }
	return sandbox.Observe(ctx, observer)
}

// observed shows builds, downloads and warnings on stderr.
func observed(ctx context.Context) context.Context {
	return sandbox.Observe(ctx, sandbox.Observer{
		Build:    os.Stderr,
		Warn:     confirm.Warn,
		Download: func(image string, size int64) sandbox.Meter { return newProgress(image, func() int64 { return size }) },
	})
}
