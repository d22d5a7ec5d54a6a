package sandbox

import (
	"context"
	"io"
)

// An Observer hears how a call of the Manager is getting on. Any field may be nil.
type Observer struct {
	// Step is called between any two parts of a change that leave different things behind.
	Step func(name string)
	// Wait is called again and again while another command has the sandbox of that name.
	Wait func(name string)
	// Build gets the output of an image's build.
	Build io.Writer
	// Download is called as an image starts to arrive. size is zero if unknown.
	Download func(image string, size int64) Meter
	// Warn tells how a sandbox differs from what was shown of it. Its text is not safe for a terminal.
	Warn func(text string)
}

// A Meter follows one download.
type Meter interface {
	Add(bytes int)
	Finish(error)
}

type observerKey struct{}

// Observe returns a context whose calls report to o.
func Observe(ctx context.Context, o Observer) context.Context {
	return context.WithValue(ctx, observerKey{}, o)
}

// ObserverOf returns the zero Observer for a context that has none.
func ObserverOf(ctx context.Context) Observer {
	o, _ := ctx.Value(observerKey{}).(Observer)
	return o
}

// Warn reports how a sandbox differs from what was shown of it.
func Warn(ctx context.Context, text string) {
	if warn := ObserverOf(ctx).Warn; warn != nil {
		warn(text)
	}
}

// Step reports that a part of a change is done.
func Step(ctx context.Context, name string) {
	if step := ObserverOf(ctx).Step; step != nil {
		step(name)
	}
}
