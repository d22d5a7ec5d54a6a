//go:build linux

package native

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/preset"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userns"
	"a13n-sandbox/image/store"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// presetImage returns the image of the draft's preset, which the caller releases.
func (d *draft) presetImage(ctx context.Context, cache *store.Store, pull store.Options) (*store.Image, error) {
	wanted, err := preset.Load(d.driver.locate(d.Spec.Preset))
	if err != nil {
		return nil, err
	}
	return wanted.NativeImage(ctx, cache, preset.NativeOptions{
		Base: d.driver.config.BaseImage, Pull: pull, OneID: d.Mapping.Kind == userns.Single,
		Progress: sandbox.ObserverOf(ctx).Build, Build: d.build,
	})
}

// build runs steps as root on base, and writes the whole file system that they leave to result, as a tar stream.
// The build is a generation of the draft's folder, so a kill leaves only a Leftover.
func (d *draft) build(ctx context.Context, base *store.Image, steps func(*client.Session) error, result io.Writer) (err error) {
	g, err := d.folder.newGeneration(d.Mapping)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.remove(context.WithoutCancel(ctx), d.Mapping)) }()
	r := record{Name: sandbox.OnceName(), ID: d.ID, Spec: sandbox.Spec{Network: sandbox.NetworkOpen}, Mapping: d.Mapping}
	if d.driver.config.BuildNetwork == string(sandbox.NetworkNone) {
		r.Spec.Network = sandbox.NetworkNone
	}
	l, err := newLaunching(r)
	if err != nil {
		return err
	}
	l.settings.Bounds = envd.Bounds{} // those are for the user's commands
	// The steps get the proxy's variables, and dial it themselves.
	l.gateway = slices.DeleteFunc(l.gateway, func(variable string) bool { return !strings.HasPrefix(variable, "SSL_") })
	l.useImage(base, envd.Account{})
	if err := g.runOnce(ctx, r, l, steps); err != nil {
		return err
	}
	return g.export(ctx, d.Mapping, base.Root, result)
}

// runOnce starts the generation, calls work with a Session that reaches what the daemon may, and ends it.
func (g generation) runOnce(ctx context.Context, r record, l *launching, work func(*client.Session) error) (err error) {
	leash, err := g.start(ctx, l)
	if err != nil {
		return err
	}
	defer leash.close()
	defer func() { err = cmp.Or(err, g.end(context.WithoutCancel(ctx))) }()
	link, err := g.dial(ctx, r)
	if err != nil {
		return err
	}
	defer link.Close()
	configuration := new(eipv1.SessionConfiguration)
	if l.settings.Egress == envd.EgressControlled {
		policy, err := (&netpolicy.Request{Public: r.Spec.ReachesAll(), Hosts: r.Spec.Hosts()}).Policy()
		if err != nil {
			return err
		}
		netpolicy.Apply(policy, link.Device, configuration)
	}
	session, err := link.Device.OpenSession(ctx, client.SessionOptions{Configuration: configuration})
	if err != nil {
		return err
	}
	return work(session)
}
