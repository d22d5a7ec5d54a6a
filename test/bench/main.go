// Bench measures the built daemon from a separate process, through the Go
// client. Each case takes turns with its floor: the same work with no daemon.
//
//	make build && go run ./test/bench [-json] [-run REGEXP]
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"time"
)

type options struct {
	envd, tmpfs   string
	filter        *regexp.Regexp
	budget        time.Duration
	transferBytes int
	asJSON        bool
}

func main() {
	var o options
	flag.StringVar(&o.envd, "envd", "bin/a13n-envd", "the daemon to measure")
	flag.StringVar(&o.tmpfs, "tmpfs", "/dev/shm", "a directory in memory, for transfers")
	flag.DurationVar(&o.budget, "time", 2*time.Second, "how long to repeat each case")
	flag.IntVar(&o.transferBytes, "transfer-bytes", 256<<20, "the size of a download or upload")
	flag.BoolVar(&o.asJSON, "json", false, "print JSON instead of a table")
	flag.Func("run", "measure only the cases whose names match this `regexp`", func(s string) (err error) {
		o.filter, err = regexp.Compile(s)
		return err
	})
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func (o options) wants(name string) bool { return o.filter == nil || o.filter.MatchString(name) }

func run(ctx context.Context, o options) (err error) {
	b, err := newBench(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.close()) }()

	r := newReport()
	for _, c := range b.cases() {
		if !o.wants(c.name) {
			continue
		}
		timing, err := c.measure(ctx, o.budget)
		if err == nil {
			r.Timings = append(r.Timings, timing)
		} else if !r.skips(c.name, err) {
			return fmt.Errorf("%s: %w", c.name, err)
		}
	}
	if name := "idle memory"; o.wants(name) {
		if r.Memory, err = b.idleMemory(); err != nil && !r.skips(name, err) {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if o.asJSON {
		return r.writeJSON(os.Stdout)
	}
	return r.writeTable(os.Stdout)
}
