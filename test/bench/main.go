// Bench measures the built daemon from a separate process, through the Go
// client. Each case takes turns with its floor: the same work with no daemon.
// The rows that start with "Sandbox" measure whole commands of the CLI, beside Docker's.
//
//	make build && go run ./test/bench [-json] [-run REGEXP] [-time DURATION]
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

type options struct {
	envd, tmpfs, disk, rootfs string
	python                    string
	crowd, fleet              int
	filter                    *regexp.Regexp
	budget                    time.Duration
	transferBytes             int
	asJSON                    bool
}

func main() {
	var o options
	flag.StringVar(&o.envd, "envd", "bin/a13n-envd", "the daemon to measure")
	flag.StringVar(&o.tmpfs, "tmpfs", "/dev/shm", "a directory in memory, for transfers")
	flag.StringVar(&o.disk, "disk", "/var/tmp", "a directory on a local disk, for sandboxes")
	flag.StringVar(&o.rootfs, "rootfs", os.Getenv("SANDBOX_TEST_DEBIAN"), "a tar `file` of a Debian root that any account can read, for sandboxes")
	flag.IntVar(&o.crowd, "crowd", 200, "how many other sandboxes to measure beside")
	flag.IntVar(&o.fleet, "fleet", 500, "how many sandboxes to give the server")
	flag.StringVar(&o.python, "python", filepath.Join(cmp.Or(os.Getenv("VENVS"), ".cache/venvs"), "e2b/bin/python"), "a Python with the SDKs of E2B and Docker")
	flag.DurationVar(&o.budget, "time", 2*time.Second, "how long to repeat each case")
	flag.IntVar(&o.transferBytes, "transfer-bytes", 256<<20, "the size of a download or upload")
	flag.BoolVar(&o.asJSON, "json", false, "print JSON instead of Markdown")
	flag.Func("run", "measure only the cases whose names match this `regexp`", func(s string) (err error) {
		o.filter, err = regexp.Compile("(?i)" + s)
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

func (o options) wants(name string) bool {
	return o.filter == nil || o.filter.MatchString(strings.ReplaceAll(name, "`", ""))
}

func run(ctx context.Context, o options) (err error) {
	b, err := newBench(ctx, o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, b.close()) }()

	r := &report{Machine: describeMachine()}
	for _, c := range b.cases() {
		if err := addRow(b, r, &r.Timings, c.name, func() (timing, error) { return c.measure(ctx, o.budget) }); err != nil {
			return err
		}
	}
	for _, g := range b.gauges() {
		if err := addRow(b, r, &r.Readings, g.name, g.measure); err != nil {
			return err
		}
	}
	if len(r.Timings)+len(r.Readings)+len(r.Skipped) == 0 {
		return errors.New("-run matches no row")
	}
	if o.asJSON {
		return r.writeJSON(os.Stdout)
	}
	return r.writeMarkdown(os.Stdout)
}

// addRow measures a row if it is wanted, and adds it to rows or notes why this machine cannot run it.
func addRow[Row any](b *bench, r *report, rows *[]Row, name string, measure func() (Row, error)) error {
	if !b.wants(name) {
		return nil
	}
	return b.apart(func() error {
		row, err := measure()
		if reason, ok := errors.AsType[unavailable](err); ok {
			r.Skipped = append(r.Skipped, name+": "+reason.Error())
			return nil
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		*rows = append(*rows, row)
		return nil
	})
}
