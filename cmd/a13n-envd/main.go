// Command a13n-envd is the daemon in which a Host runs commands and edits files, over EIP.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	_ "a13n-sandbox/cmd/a13n-envd/internal/early" // a worker never gets to main
	"a13n-sandbox/cmd/a13n-envd/internal/hook"
	"a13n-sandbox/cmd/a13n-envd/internal/launcher"
	"a13n-sandbox/cmd/a13n-envd/internal/pod"
	"a13n-sandbox/daemon/config"
	"a13n-sandbox/session/gatewaymain"
)

// version is set by the Makefile.
var version = "0.0.0"

func main() {
	if hook.Requested(os.Args[0]) {
		hook.Run(os.Args[1:])
		return
	}
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "a13n-envd failed:", err)
		if errors.Is(err, errNoFirewall) {
			os.Exit(exitNoFirewall)
		}
		os.Exit(1)
	}
}

func run(args []string) error {
	if gatewaymain.Requested(args) {
		return gatewaymain.Run()
	}
	if launcher.Requested(args) {
		return launcher.Run(func(settings *config.Config) error { return startWith(config.Serve, settings) })
	}
	if pod.Requested(args) {
		return pod.Run(args)
	}
	if launcher.RequestedInContainer(args) {
		settings, err := launcher.EnterContainer(args[1])
		if err != nil {
			return err
		}
		return startWith(config.Serve, settings)
	}
	command, args, err := splitCommand(args)
	switch {
	case err != nil:
	case slices.Equal(args, []string{"--version"}):
		// Some launchers accept only the version of their own client, which ENVD_REPORT_VERSION can supply.
		_, err = fmt.Println("a13n-envd", cmp.Or(os.Getenv("ENVD_REPORT_VERSION"), version))
	case slices.Contains(args, "--help") || slices.Contains(args, "-h"):
		_, err = fmt.Print(config.Usage(command))
	case command == plan:
		err = printPlan(args)
	case command == probe:
		err = printProbe(args)
	case command == relay:
		err = runRelay(args)
	case command == firewallCommand:
		err = runFirewall(args)
	default:
		err = start(command, args)
	}
	return err
}

func splitCommand(args []string) (config.Command, []string, error) {
	if len(args) == 0 {
		return config.Serve, nil, nil
	}
	switch command := config.Command(args[0]); command {
	case config.Serve, config.Connect, plan, probe, relay, firewallCommand:
		return command, args[1:], nil
	case "connect-service":
		return "", nil, errors.New("this daemon has no connect-service command: start it with A13N_ENVD_TRANSPORT=http, and let the Service dial it")
	case "connect-link", "supervise", "restart", "update":
		return "", nil, fmt.Errorf("this daemon has no %s command", command)
	default:
		return config.Serve, args, nil
	}
}
