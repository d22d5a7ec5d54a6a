package main

import (
	"context"
	"errors"
	"os"

	"a13n-sandbox/daemon/config"
	"a13n-sandbox/daemon/report"
)

// These commands print a report instead of serving.
const (
	plan  config.Command = "plan"
	probe config.Command = "probe"
)

func printPlan(args []string) error {
	settings, err := config.Load(config.Serve, args, os.Environ())
	if err != nil {
		return err
	}
	return report.Plan(os.Stdout, settings.Daemon)
}

func printProbe(args []string) error {
	if len(args) > 0 {
		return errors.New("probe takes no arguments")
	}
	return report.Probe(context.Background(), os.Stdout)
}
