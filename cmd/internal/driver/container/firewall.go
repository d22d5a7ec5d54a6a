package container

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"a13n-sandbox/cmd/internal/guest"
)

// No command of a public sandbox has the capability to change the rules of its network namespace. A helper container sets
// them, and gives the namespace a stamp. The relay checks that stamp, so after any start no command runs before the rules do.
//
// Root in such a sandbox can write to the state volume. So the daemon, which is also the relay and the helper's
// program, lies in a second volume that is read-only.

func (p *place) hasFirewall() bool { return guest.HasFirewall(p.Spec) }

// checkOwnNetwork refuses an engine whose default is a shared network namespace, where the rules would bind others.
func (p *place) checkOwnNetwork(made *container) error {
	mode, _, _ := strings.Cut(made.HostConfig.NetworkMode, ":")
	if p.hasFirewall() && slices.Contains([]string{"host", "container", "ns"}, mode) {
		return fmt.Errorf("%s gives containers the network %q, which they share, so it cannot be kept to public addresses: change that default, or use --network none or open",
			p.driver.engine.Name(), made.HostConfig.NetworkMode)
	}
	return nil
}

// raiseFirewall sets the rules of a sandbox that is running. Several clients may do so at once.
func (p *place) raiseFirewall(ctx context.Context, facts []string, stamp string) error {
	c, err := p.driver.inspect(ctx, p.container)
	if err != nil {
		return err
	}
	helper, err := p.helper(ctx, c)
	if err != nil {
		return err
	}
	var (
		machine, fresh       string
		machineErr, freshErr error
		surveys              sync.WaitGroup
	)
	surveys.Go(func() {
		machine, machineErr = helper(nil, []string{"--network=host", "--userns=host"}, "survey")
	})
	// Not in the sandbox's own network, whose resolv.conf and hosts its root may have written.
	fresh, freshErr = helper(nil, nil, append([]string{"survey"}, proxiesIn(c.Config.Env)...)...)
	surveys.Wait()
	if err := cmp.Or(machineErr, freshErr); err != nil {
		return fmt.Errorf("%w\nIf its image is from an earlier release, build or pull it again", err)
	}
	facts = slices.Concat(facts, strings.Fields(fresh),
		slices.DeleteFunc(strings.Fields(machine), func(fact string) bool { return !strings.HasPrefix(fact, "local=") }))
	for _, opened := range p.PrivateRanges {
		facts = append(facts, "opened="+opened.String())
	}
	_, err = helper(facts, []string{"--network=container:" + c.ID, "--cap-add=NET_ADMIN"}, "raise", stamp)
	return err
}

// helper returns a function that runs `a13n-envd firewall` in a container that lasts only as long.
func (p *place) helper(ctx context.Context, c *container) (func(input, flags []string, args ...string) (string, error), error) {
	volume := p.daemonDirectory()
	i := slices.IndexFunc(c.Mounts, func(m mount) bool { return m.Destination == volume && !m.RW })
	if i < 0 {
		return nil, fmt.Errorf("it has no read-only volume at %s", volume)
	}
	// Any image will do, since the daemon is static and nothing else runs. No prune takes the container's own, but rmi --force can.
	image := c.Image
	if _, err := p.driver.engine.Run(ctx, "image", "inspect", "--format={{.Id}}", image); err != nil {
		image = p.driver.config.Image
	}
	common := []string{
		"run", "--rm", "--interactive", "--pull=never", "--no-healthcheck", "--user=0:0", "--workdir=/", "--cap-drop=ALL", "--security-opt=no-new-privileges",
		"--volume=" + c.Mounts[i].Name + ":" + volume + ":ro", "--entrypoint=" + p.trustedFile(daemonName),
	}
	return func(input, flags []string, args ...string) (string, error) {
		var out strings.Builder
		err := p.driver.engine.Pipe(ctx, strings.NewReader(strings.Join(input, "\n")), &out, slices.Concat(common, p.root.blanks(), flags, []string{image, "firewall"}, args)...)
		return out.String(), err
	}, nil
}
