package cli

import (
	"context"
	"os"
	"path/filepath"
	"syscall"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"

	"a13n-sandbox/cmd/a13n-sandbox/internal/confirm"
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
	if !term.IsTerminal(syscall.Stderr) {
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

// observed shows builds, downloads and warnings on stderr.
func observed(ctx context.Context) context.Context {
	return sandbox.Observe(ctx, sandbox.Observer{
		Build:    os.Stderr,
		Warn:     confirm.Warn,
		Download: func(image string, size int64) sandbox.Meter { return newProgress(image, func() int64 { return size }) },
	})
}
