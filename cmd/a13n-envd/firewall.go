package main

import (
	"context"
	"errors"
	"fmt"
	"os"

	"a13n-sandbox/daemon/config"
	"a13n-sandbox/daemon/firewall"
)

// firewallCommand is for a13n-sandbox's helper containers.
const firewallCommand config.Command = "firewall"

// exitNoFirewall tells a13n-sandbox to raise the firewall, and to try again.
const exitNoFirewall = 3

// errNoFirewall ends a relay with exitNoFirewall.
var errNoFirewall = errors.New("the rules of the sandbox's network are not in place")

func runFirewall(args []string) error {
	switch {
	case len(args) > 0 && args[0] == "survey":
		return firewall.Survey(context.Background(), os.Stdout, args[1:])
	case len(args) == 2 && args[0] == "raise":
		return firewall.Raise(os.Stdin, args[1])
	default:
		return errors.New("firewall takes survey [PROXY...], or raise STAMP with what survey printed on stdin")
	}
}

func checkFirewall(stamp string) error {
	switch raised, err := firewall.IsRaised(stamp); {
	case err != nil:
		return fmt.Errorf("check the rules of the sandbox's network: %w", err)
	case !raised:
		return errNoFirewall
	default:
		return nil
	}
}
