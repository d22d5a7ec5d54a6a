package metrics

import "context"

// maxStuck bounds the threads that hung mounts can hold, however mounts come and go.
const maxStuck = 64

// A prober measures paths that may be on a hung mount. Nothing can interrupt such a call, so it is
// abandoned, and its path is not tried again until it returns. A prober is for one caller at a time.
type prober[T any] struct {
	measure func(path string) T
	stuck   map[string]chan T
}

// start measures every path at once. Its result waits for them until ctx ends,
// and returns the answers that came.
func (p *prober[T]) start(paths ...string) (await func(ctx context.Context) map[string]T) {
	for path, answer := range p.stuck {
		if len(answer) > 0 { // the call has returned, but its answer is too old to use
			delete(p.stuck, path)
		}
	}
	started := map[string]chan T{}
	for _, path := range paths {
		if started[path] == nil && p.stuck[path] == nil && len(p.stuck)+len(started) < maxStuck {
			answer := make(chan T, 1)
			started[path] = answer
			go func() { answer <- p.measure(path) }()
		}
	}
	return func(ctx context.Context) map[string]T { return p.await(ctx, started) }
}

func (p *prober[T]) await(ctx context.Context, started map[string]chan T) map[string]T {
	answers := make(map[string]T, len(started))
	for path, answer := range started {
		select {
		case answers[path] = <-answer:
		case <-ctx.Done():
			// The answer may be ready even so, if another path used up the time.
			if len(answer) > 0 {
				answers[path] = <-answer
				continue
			}
			if p.stuck == nil {
				p.stuck = map[string]chan T{}
			}
			p.stuck[path] = answer
		}
	}
	return answers
}
