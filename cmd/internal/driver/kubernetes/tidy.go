package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"a13n-sandbox/cmd/internal/kubeapi"
	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/sandbox"
)

// A change marks each pod that it works on, and tidy settles those by the record, whether the change was committed, failed or was killed.

const (
	// maxChangeTime is when another machine's change counts as killed.
	maxChangeTime = 2 * time.Hour
	// graceSeconds is how long a pod's daemon has to end, and removalPatience how long its node has to confirm that.
	graceSeconds    = 2
	removalPatience = 40 * time.Second
)

func (d *Driver) marks() (map[string]*string, error) {
	maker, err := d.maker()
	return map[string]*string{labelMaker: &maker, labelSince: new(strconv.FormatInt(time.Now().Unix(), 10))}, err
}

func (d *Driver) mark(ctx context.Context, pod string) (*kubeapi.Pod, error) {
	marks, err := d.marks()
	if err != nil {
		return nil, err
	}
	return d.api.Pods().Patch(ctx, pod, kubeapi.Patch{Meta: kubeapi.PatchMeta{Labels: marks}})
}

// markAll goes by the label, and so finds the pods of a damaged record too. It leaves another machine its draft.
func (p *place) markAll(ctx context.Context) error {
	pods, err := p.driver.api.Pods().List(ctx, labelID+"="+p.ID)
	for _, each := range pods {
		if err == nil && (each.Labels[labelMaker] == "" || p.names(each)) {
			_, err = p.driver.mark(ctx, each.Name)
			err = unlessGone(err)
		}
	}
	return err
}

func unlessGone(err error) error {
	if kubeapi.CodeOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}

// names reports whether the record has that pod as its own, or as its former one.
func (s stored) names(found *kubeapi.Pod) bool {
	return found.UID == s.Pod.UID || s.Former != nil && found.UID == s.Former.Pod.UID
}

// abandoned returns those marked pods that match the selector and that no other machine can be at work on.
func (d *Driver) abandoned(ctx context.Context, selector string) ([]*kubeapi.Pod, error) {
	pods, err := d.api.Pods().List(ctx, selector)
	if len(pods) == 0 {
		return nil, err
	}
	maker, err := d.maker()
	return slices.DeleteFunc(pods, func(found *kubeapi.Pod) bool {
		since, _ := strconv.ParseInt(found.Labels[labelSince], 10, 64)
		isOver := time.Since(time.Unix(since, 0)) > maxChangeTime
		if slices.Contains(containerIn(found, sandboxName).Command, launch.Leased) {
			isOver = isOver && found.Status.Phase == "Pending" || found.Status.Phase == "Succeeded" || found.Status.Phase == "Failed"
		}
		return found.Labels[labelMaker] != maker && !isOver
	}), err
}

// Leftovers asks only a cluster that the user has chosen.
func (d *Driver) Leftovers(ctx context.Context) (leftovers []sandbox.Leftover, _ error) {
	if inUse, err := d.inUse(); !inUse || err != nil {
		return nil, err
	}
	pods, err := d.abandoned(ctx, labelMaker)
	if err != nil {
		return nil, err
	}
	for _, each := range pods {
		name := each.Annotations[annotationName]
		leftovers = append(leftovers, sandbox.Leftover{Name: name, Remove: func(ctx context.Context) error { return d.tidy(ctx, name) }})
	}
	return leftovers, nil
}

// tidy reads the record after the pods, so that it deletes none which has been committed meanwhile. The caller holds the name's lock.
func (d *Driver) tidy(ctx context.Context, name string) error {
	pods, err := d.abandoned(ctx, labelMaker+","+labelName+"="+sandbox.SafeName(name))
	if len(pods) == 0 || err != nil {
		return err
	}
	p := new(place)
	if secret, err := d.api.Secrets().Get(ctx, secretName(name)); err != nil {
		return err
	} else if secret != nil {
		if p = d.placeOf(secret); p.damage != nil {
			return p.damage
		}
	}
	failures := make([]error, len(pods))
	var settling sync.WaitGroup
	for i, each := range pods {
		settling.Go(func() {
			if p.names(each) {
				failures[i] = p.adopt(ctx, each)
			} else {
				failures[i] = d.remove(ctx, each)
			}
		})
	}
	settling.Wait()
	return errors.Join(failures...)
}

// adopt ends a former pod's processes, takes the marks off, and has the cluster delete the pod if someone deletes the Secret.
func (p *place) adopt(ctx context.Context, found *kubeapi.Pod) error {
	if found.UID != p.Pod.UID && p.stored.Former.Pod.lossOf(found) == "" {
		if err := p.stored.Former.Pod.stop(ctx); err != nil {
			return err
		}
	}
	_, err := p.driver.api.Pods().Patch(ctx, found.Name, kubeapi.Patch{Meta: kubeapi.PatchMeta{
		Labels: map[string]*string{labelMaker: nil, labelSince: nil},
		Owners: []kubeapi.Owner{{APIVersion: "v1", Kind: "Secret", Name: p.secret.Name, UID: p.secret.UID}},
	}})
	return unlessGone(err)
}

// remove returns once the node has ended the pod's processes. A node that does not answer ends them when it is back.
func (d *Driver) remove(ctx context.Context, doomed *kubeapi.Pod) error {
	if err := d.api.Pods().Delete(ctx, doomed.Meta, graceSeconds); err != nil {
		return err
	}
	waiting, cancel := context.WithTimeout(ctx, removalPatience)
	defer cancel()
	err := watch(waiting, d.api, doomed.Name, func(found *kubeapi.Pod) (bool, error) { return found == nil, nil })
	if waiting.Err() != nil {
		return cmp.Or(context.Cause(ctx), d.api.Pods().Delete(ctx, doomed.Meta, 0))
	}
	return err
}
