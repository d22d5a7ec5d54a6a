// Package firewall is what a13n-sandbox runs in short-lived containers to keep a sandbox to public addresses.
//
// [Survey] tells facts about a network, and [Raise] turns facts into rules. A fact is a word:
//
//	local=PREFIX  resolver=ADDRESS  proxy=ADDRESS:PORT  opened=PREFIX
//
// A sandbox keeps the daemon that it was made with, so later releases of a13n-sandbox rely on these words.
package firewall

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"strconv"
	"strings"
	"time"

	"a13n-sandbox/egress/netns"
	"a13n-sandbox/egress/netns/wall"
)

// lookupPatience keeps a machine that is offline from holding up a sandbox's start.
const lookupPatience = 5 * time.Second

// Survey prints the facts of this network namespace, and the addresses of proxies, which are given as HOST:PORT.
// A proxy whose name has no address is left out, and so stays closed unless it is public.
func Survey(ctx context.Context, out io.Writer, proxies []string) error {
	var facts strings.Builder
	networks, err := netns.LocalNetworks()
	if err != nil {
		return fmt.Errorf("list the local networks: %w", err)
	}
	for _, network := range networks {
		fmt.Fprintf(&facts, "local=%s\n", network)
	}
	settings, err := os.ReadFile("/etc/resolv.conf")
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for line := range strings.Lines(string(settings)) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "nameserver" {
			if resolver, err := netip.ParseAddr(words[1]); err == nil {
				fmt.Fprintf(&facts, "resolver=%s\n", resolver.WithZone(""))
			}
		}
	}
	ctx, cancel := context.WithTimeout(ctx, lookupPatience)
	defer cancel()
	for _, proxy := range proxies {
		host, portText, splitErr := net.SplitHostPort(proxy)
		port, err := strconv.ParseUint(portText, 10, 16)
		if splitErr != nil || err != nil {
			return fmt.Errorf("the proxy %q is not HOST:PORT", proxy)
		}
		addresses, _ := net.DefaultResolver.LookupNetIP(ctx, "ip", host)
		for _, address := range addresses {
			fmt.Fprintf(&facts, "proxy=%s\n", netip.AddrPortFrom(address.Unmap().WithZone(""), uint16(port)))
		}
	}
	_, err = io.WriteString(out, facts.String())
	return err
}

// Raise sets this network namespace's rules from the facts that it reads, and then gives it the stamp.
func Raise(facts io.Reader, stamp string) error {
	text, err := io.ReadAll(facts)
	if err != nil {
		return err
	}
	var rules wall.Firewall
	for fact := range strings.FieldsSeq(string(text)) {
		switch kind, value, _ := strings.Cut(fact, "="); kind {
		case "local":
			err = add(&rules.Local, netip.ParsePrefix, value)
		case "opened":
			err = add(&rules.Opened, netip.ParsePrefix, value)
		case "resolver":
			err = add(&rules.Resolvers, netip.ParseAddr, value)
		case "proxy":
			err = add(&rules.Proxies, netip.ParseAddrPort, value)
		default:
			err = fmt.Errorf("%q is no fact that this daemon knows", fact)
		}
		if err != nil {
			return err
		}
	}
	if len(rules.Local) == 0 {
		return errors.New("no survey was given") // every survey lists at least loopback
	}
	if err := rules.Raise(); err != nil {
		return err
	}
	return netns.SetStamp(stamp)
}

func add[T netip.Prefix | netip.Addr | netip.AddrPort](list *[]T, parse func(string) (T, error), text string) error {
	value, err := parse(text)
	*list = append(*list, value)
	return err
}

// IsRaised reports whether the last [Raise] in this network namespace had that stamp.
func IsRaised(stamp string) (bool, error) {
	found, err := netns.Stamp()
	return found != "" && found == stamp, err
}
