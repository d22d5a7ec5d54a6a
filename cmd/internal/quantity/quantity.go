// Package quantity has the flags whose values are amounts.
package quantity

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// A Value is what a command-line flag sets.
type Value interface {
	Set(string) error
	String() string
	Type() string
}

// A quantity is a flag whose value is a number with a unit.
type quantity struct {
	to *uint64
	// units gives what each counts in the flag's own. They are in lower case.
	units   map[string]float64
	example string
}

// Size counts bytes. Every prefix is a power of 1024, as in Docker.
func Size(to *uint64) Value {
	units := map[string]float64{"": 1, "b": 1}
	for i, prefix := range []string{"k", "m", "g", "t"} {
		for _, suffix := range []string{"", "b", "i", "ib"} {
			units[prefix+suffix] = math.Pow(1024, float64(i+1))
		}
	}
	return &quantity{to, units, "512m or 2GiB"}
}

// Millicores counts thousandths of a CPU. A bare number is whole ones.
func Millicores(to *uint64) Value {
	return &quantity{to, map[string]float64{"": 1000, "m": 1}, "2, 0.5 or 500m"}
}

// Count has no unit.
func Count(to *uint64) Value { return &quantity{to, map[string]float64{"": 1}, "256"} }

func (q *quantity) String() string { return "" }
func (q *quantity) Type() string   { return "quantity" }

func (q *quantity) Set(text string) error {
	text = strings.TrimSpace(text)
	unit := strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(strings.TrimSuffix(text, unit), 64)
	value := math.Round(number * q.units[strings.ToLower(strings.TrimSpace(unit))])
	if err != nil || value < 1 || value > 1<<53 {
		return fmt.Errorf("it must be a positive amount, such as %s", q.example)
	}
	*q.to = uint64(value)
	return nil
}

// longest is the daemon's own bound, and fits a time.Duration.
const longest = 100 * 365 * 24 * time.Hour

type duration struct{ *quantity }

// Milliseconds reads a duration. A bare number is seconds, as for timeout(1).
func Milliseconds(to *uint64) Value {
	units := map[string]float64{"": 1e3, "ms": 1, "s": 1e3, "sec": 1e3, "m": 60e3, "min": 60e3, "h": 3600e3, "d": 86400e3}
	return duration{&quantity{to, units, "30s, 10m or 1h30m"}}
}

func (d duration) Set(text string) error {
	var ms uint64
	if parsed, err := time.ParseDuration(text); err == nil && parsed > 0 {
		ms = uint64(max(parsed.Milliseconds(), 1))
	} else if err := (&quantity{&ms, d.units, d.example}).Set(text); err != nil {
		return err
	}
	if ms > uint64(longest.Milliseconds()) {
		return errors.New("it must be at most 100 years")
	}
	*d.to = ms
	return nil
}

// FormatSize is for people.
func FormatSize(bytes uint64) string {
	value, units := float64(bytes), []string{"bytes", "KiB", "MiB", "GiB", "TiB"}
	for ; value >= 1024 && len(units) > 1; units = units[1:] {
		value /= 1024
	}
	return fmt.Sprintf("%.4g %s", value, units[0])
}
