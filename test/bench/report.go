package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"runtime"
	"text/tabwriter"
	"time"
)

type report struct {
	Machine string      `json:"machine"`
	Timings []timing    `json:"timings"`
	Memory  []footprint `json:"memory"`
	Skipped []string    `json:"skipped,omitempty"`
}

type percentiles struct {
	P50 time.Duration `json:"p50_ns"`
	P99 time.Duration `json:"p99_ns"`
}

type timing struct {
	Case      string      `json:"case"`
	FloorName string      `json:"floor_name"`
	Samples   int         `json:"samples"`
	Ours      percentiles `json:"ours"`
	Floor     percentiles `json:"floor"`
	// Ratio is of the medians: of times, or where Rate is set, of their inverses.
	Ratio  float64 `json:"ratio"`
	Rate   bool    `json:"rate"`
	Target float64 `json:"target"`
	Met    bool    `json:"met"`
}

type footprint struct {
	Case        string `json:"case"`
	Bytes       int64  `json:"bytes"`
	TargetBytes int64  `json:"target_bytes"`
}

func newReport() *report {
	return &report{Machine: fmt.Sprintf("%s/%s, %d CPUs, %s", runtime.GOOS, runtime.GOARCH, runtime.NumCPU(), runtime.Version())}
}

// skips notes a case that this machine cannot run, and reports whether err says so.
func (r *report) skips(name string, err error) bool {
	reason, ok := errors.AsType[unavailable](err)
	if ok {
		r.Skipped = append(r.Skipped, name+": "+reason.Error())
	}
	return ok
}

func (r *report) writeJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

func (r *report) writeTable(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s\n\ncase\tp50\tp99\tfloor\tp50\tp99\tratio\ttarget\n", r.Machine)
	for _, t := range r.Timings {
		bound := "≤"
		if t.Rate {
			bound = "≥"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%s\t%.2f×\t%s %g×%s\n",
			t.Case, short(t.Ours.P50), short(t.Ours.P99), t.FloorName, short(t.Floor.P50), short(t.Floor.P99), t.Ratio, bound, t.Target, verdict(t.Met))
	}
	fmt.Fprintln(table)
	for _, m := range r.Memory {
		fmt.Fprintf(table, "%s\t%.1f MiB\t≤ %d MiB%s\n", m.Case, float64(m.Bytes)/(1<<20), m.TargetBytes>>20, verdict(m.Bytes <= m.TargetBytes))
	}
	for _, skipped := range r.Skipped {
		fmt.Fprintln(table, "skipped", skipped)
	}
	return table.Flush()
}

func verdict(met bool) string {
	if met {
		return ""
	}
	return " (missed)"
}

func short(d time.Duration) string {
	if d < time.Millisecond {
		return fmt.Sprintf("%.0f µs", d.Seconds()*1e6)
	}
	return fmt.Sprintf("%.2f ms", d.Seconds()*1e3)
}
