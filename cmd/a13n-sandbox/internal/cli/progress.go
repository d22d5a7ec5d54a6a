package cli

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
	"golang.org/x/term"
)

// A progress is a bar on stderr. Where that is no terminal it is nil, and does nothing.
type progress struct {
	screen *mpb.Progress
	bar    *mpb.Bar
}

// newProgress shows a spinner if the size is zero, which is unknown.
func newProgress(name string, size func() int64) *progress {
	if !term.IsTerminal(syscall.Stderr) {
		return nil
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

func (p *progress) add(bytes int) {
	if p != nil {
		p.bar.IncrBy(bytes)
	}
}

func (p *progress) finish(err error) {
	if p == nil {
		return
	}
	if err != nil {
		p.bar.Abort(false)
	} else {
		p.bar.SetTotal(-1, true)
	}
	p.screen.Wait()
}

func (localSide) size(ctx context.Context, name string) (total int64) {
	// An entry has a header, an extended one for its time, and on average half a block of padding.
	const entryBytes = 3*512 + 256
	_ = filepath.WalkDir(name, func(_ string, entry fs.DirEntry, err error) error { // the copy reports what cannot be read
		if total += entryBytes; err == nil && entry.Type().IsRegular() {
			if info, err := entry.Info(); err == nil {
				total += info.Size()
			}
		}
		return ctx.Err()
	})
	return total
}
