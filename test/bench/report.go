package main

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strings"
	"text/tabwriter"
	"time"
)

type report struct {
	Machine  string    `json:"machine"`
	Timings  []timing  `json:"timings"`
	Readings []reading `json:"readings"`
	Skipped  []string  `json:"skipped,omitempty"`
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

type reading struct {
	Case   string  `json:"case"`
	Value  float64 `json:"value"`
	Unit   string  `json:"unit"`
	Target float64 `json:"target"`
	Met    bool    `json:"met"`
}

func (r *report) writeJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

// writeMarkdown writes the tables of docs/performance.md, aligned so that a terminal shows them well too.
func (r *report) writeMarkdown(w io.Writer) error {
	page := tabwriter.NewWriter(w, 0, 0, 1, ' ', 0)
	row := func(cells ...string) { fmt.Fprintf(page, "| %s\t|\n", strings.Join(cells, "\t| ")) }
	heading := func(cells ...string) {
		fmt.Fprintln(page)
		row(cells...)
		fmt.Fprintln(page, strings.Repeat("| -\t", len(cells))+"|")
	}
	fmt.Fprintf(page, "Measured on %s:\n", r.Machine)
	if len(r.Timings) > 0 {
		heading("Case", "p50", "p99", "Floor", "Its p50", "Ratio", "Target")
	}
	for _, t := range r.Timings {
		ratio, bound := fmt.Sprintf("%.2f×", t.Ratio), "≤"
		if t.Rate {
			ratio, bound = ratio+" its rate", "≥"
		}
		row(t.Case, short(t.Ours.P50), short(t.Ours.P99), t.FloorName, short(t.Floor.P50), ratio, fmt.Sprintf("%s %g×%s", bound, t.Target, verdict(t.Met)))
	}
	if len(r.Readings) > 0 {
		heading("Case", "Measured", "Target")
	}
	for _, m := range r.Readings {
		row(m.Case, fmt.Sprintf("%g %s", math.Round(m.Value*10)/10, m.Unit), fmt.Sprintf("≤ %g %s%s", m.Target, m.Unit, verdict(m.Met)))
	}
	for _, skipped := range r.Skipped {
		fmt.Fprintf(page, "\nSkipped: %s.\n", skipped)
	}
	return page.Flush()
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
