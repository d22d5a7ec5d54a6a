package main

import (
	"context"
	"math"
	"slices"
	"time"
)

const minSamples = 5

// A trial does some work once, and returns how long the part that counts took.
type trial func() (time.Duration, error)

// timed makes a trial of which everything counts.
func timed(work func() error) trial {
	return func() (time.Duration, error) {
		start := time.Now()
		err := work()
		return time.Since(start), err
	}
}

// unavailable is the error of a case that this machine cannot run.
type unavailable string

func (u unavailable) Error() string { return string(u) }

// A benchCase is one row of the table.
type benchCase struct {
	name, floorName string
	// rate is set where the ratio compares work per second, so that more is better.
	rate   bool
	target float64
	// prepare makes whatever the trials need. The cleanups that it adds run when the row is done.
	prepare func() (ours, floor trial, err error)
	// between, unless nil, changes the whole machine. The floor is then measured before it, and the case after.
	between func() error
}

// A gauge is a row with no floor: an amount that must stay at or below its target.
type gauge struct {
	name, unit string
	target     float64
	read       func() (float64, error)
}

func (g gauge) measure() (reading, error) {
	value, err := g.read()
	return reading{Case: g.name, Value: value, Unit: g.unit, Target: g.target, Met: value <= g.target}, err
}

func (c benchCase) measure(ctx context.Context, budget time.Duration) (timing, error) {
	ours, floor, err := c.prepare()
	if err != nil {
		return timing{}, err
	}
	samples, err := c.sample(ctx, budget, ours, floor)
	if err != nil {
		return timing{}, err
	}
	// The first of each only warms up.
	result := timing{Case: c.name, FloorName: c.floorName, Rate: c.rate, Target: c.target,
		Samples: len(samples[0]) - 1, Ours: summarize(samples[0][1:]), Floor: summarize(samples[1][1:])}
	result.Ratio = float64(result.Ours.P50) / float64(result.Floor.P50)
	result.Met = result.Ratio <= c.target
	if c.rate {
		result.Ratio = 1 / result.Ratio
		result.Met = result.Ratio >= c.target
	}
	return result, nil
}

// sample returns the times of ours, and of floor.
func (c benchCase) sample(ctx context.Context, budget time.Duration, ours, floor trial) ([][]time.Duration, error) {
	if c.between == nil {
		return alternate(ctx, budget, ours, floor)
	}
	before, err := alternate(ctx, budget, floor)
	if err == nil {
		err = c.between()
	}
	if err != nil {
		return nil, err
	}
	after, err := alternate(ctx, budget, ours)
	return append(after, before...), err
}

// alternate has the trials take turns, so that a change in the machine's load meets them all.
func alternate(ctx context.Context, budget time.Duration, trials ...trial) ([][]time.Duration, error) {
	samples := make([][]time.Duration, len(trials))
	for start := time.Now(); len(samples[0]) <= minSamples || time.Since(start) < budget; {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		for i, try := range trials {
			took, err := try()
			if err != nil {
				return nil, err
			}
			samples[i] = append(samples[i], took)
		}
	}
	return samples, nil
}

func summarize(samples []time.Duration) percentiles {
	slices.Sort(samples)
	rank := func(share float64) time.Duration { return samples[int(math.Ceil(share*float64(len(samples))))-1] }
	return percentiles{P50: rank(0.5), P99: rank(0.99)}
}
