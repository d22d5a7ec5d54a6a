//go:build linux

package native

import (
	"cmp"
	"context"
	"errors"
	"io"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/netpolicy"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/image/store"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

var errNoPresets = errors.New("it makes sandboxes only from images: name one with --image")

// presetImage returns the image of the draft's preset, which the caller releases.
func (d *draft) presetImage(context.Context, *store.Store, store.Options) (*store.Image, error) {
	return nil, errNoPresets
}

// build runs steps as root on base, and writes the whole file system that they leave to result, as a tar stream.
// network is a Spec with only its network. The build is a generation of the draft's folder, so a kill leaves only a Leftover.
func (d *draft) build(ctx context.Context, base *store.Image, network sandbox.Spec, steps func(*client.Session) error, result io.Writer) (err error) {
	g, err := d.folder.newGeneration(d.Mapping)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.remove(context.WithoutCancel(ctx), d.Mapping)) }()
	r := record{Name: sandbox.OnceName(), ID: d.ID, Spec: network, Mapping: d.Mapping}
	l, err := newLaunching(r)
	if err != nil {
		return err
	}
	l.settings.Bounds = envd.Bounds{} // those are for the user's commands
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
