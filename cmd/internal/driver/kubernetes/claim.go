package kubernetes

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"a13n-sandbox/cmd/internal/kubeapi"
	"a13n-sandbox/cmd/internal/sandbox"
)

// The claim is a Secret, which takes no further right. Its holder keeps writing to it, so no two clocks are compared.
const (
	claimName = namePrefix + "server"
	claimType = "a13n-sandbox/claim"
	// renewPause is how often the holder writes, and claimPatience how long after its last write it counts as dead.
	renewPause    = 3 * time.Second
	claimPatience = 4 * renewPause
)

// Claim implements sandbox.Claimer. It follows Abilities, and comes before any other call.
func (d *Driver) Claim(ctx context.Context, lose func(error)) (release func(), _ error) {
	secrets := d.api.Secrets()
	errTaken := fmt.Errorf("another server has the namespace %q: stop it, or give each a namespace of its own", d.api.Namespace)
	if err := d.clearDeadClaim(ctx); err != nil {
		return nil, err
	}
	own, err := secrets.Create(ctx, &kubeapi.Secret{Meta: kubeapi.Meta{Name: claimName}, Type: claimType})
	if kubeapi.IsTaken(err) {
		return nil, errTaken
	} else if err != nil {
		return nil, err
	}
	// The holder is the only server, so what a killed one has left is its own at once.
	d.maker = func() (string, error) { return claimName, nil }
	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	var renewing sync.WaitGroup
	renewing.Go(func() {
		for ticks := time.Tick(renewPause); ; {
			select {
			case <-ctx.Done():
				return
			case <-ticks:
			}
			// While the cluster does not answer, the holder can change nothing in it.
			_, err := secrets.Patch(ctx, claimName, kubeapi.Patch{Meta: kubeapi.PatchMeta{UID: own.UID}, Data: map[string][]byte{"beat": []byte(sandbox.RandomWord())}})
			if code := kubeapi.CodeOf(err); code == http.StatusNotFound || code == http.StatusConflict || code == http.StatusUnprocessableEntity {
				lose(errTaken)
				return
			}
		}
	})
	return func() {
		stop()
		renewing.Wait()
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), claimPatience)
		defer cancel()
		_ = secrets.Delete(ctx, own.Meta, 0) // or the next server waits
	}, nil
}

// clearDeadClaim leaves one that is renewed meanwhile.
func (d *Driver) clearDeadClaim(ctx context.Context) error {
	first, err := d.api.Secrets().Get(ctx, claimName)
	for waited := time.Duration(0); first != nil && waited < claimPatience; waited += renewPause {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(renewPause):
		}
		if now, err := d.api.Secrets().Get(ctx, claimName); now == nil || now.ResourceVersion != first.ResourceVersion {
			return err
		}
	}
	if first == nil {
		return err
	}
	return d.api.Secrets().Delete(ctx, first.Meta, 0)
}
