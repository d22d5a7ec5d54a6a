package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/kubeapi"
	"a13n-sandbox/cmd/internal/sandbox"
)

// Users keep these in their clusters, so a change needs a new format.
const (
	format = 1

	namePrefix = "a13n-"
	secretType = "a13n-sandbox/record"
	recordKey  = "record"

	// labelID, labelName and annotationName are on a sandbox's Secret and on its pods. The label has the name's [sandbox.SafeName].
	labelID        = "a13n-sandbox/id"
	labelName      = "a13n-sandbox/name"
	annotationName = "a13n-sandbox/name"
	// labelMaker and labelSince mark a pod that a change is at work on: whose it is, and when it began, in Unix seconds.
	labelMaker = "a13n-sandbox/maker"
	labelSince = "a13n-sandbox/since"
)

// A stored is the content of a sandbox's Secret.
type stored struct {
	Format      int               `json:"format"`
	Name        string            `json:"name"`
	ID          string            `json:"id"`
	Created     time.Time         `json:"created"`
	Spec        sandbox.Spec      `json:"spec"`
	Pod         pod               `json:"pod"`
	Stopped     bool              `json:"stopped,omitempty"`
	Former      *former           `json:"former,omitempty"`
	Checkpoints []checkpoint      `json:"checkpoints,omitempty"`
	Kept        map[string][]byte `json:"kept,omitempty"`
}

// A pod is one that holds a sandbox's files. Another of the same name would have another UID.
type pod struct {
	Name string `json:"name"`
	UID  string `json:"uid"`
	// Image has a digest, once the node has told it.
	Image string `json:"image"`
	// Volume is where the daemon lies. No image can foresee that path and put a link there.
	Volume    string `json:"volume"`
	DiskBytes uint64 `json:"disk_bytes"`
	guest.Commands

	api *kubeapi.Client
}

// A former is the pod from before a rollback, or from before its reversal. Its daemon is stopped.
type former struct {
	Kind    sandbox.Former `json:"kind"`
	Pod     pod            `json:"pod"`
	Project string         `json:"project,omitempty"`
}

// A checkpoint is a tar file in the keeper.
type checkpoint struct {
	Tag     string    `json:"tag"`
	Created time.Time `json:"created"`
	File    string    `json:"file"`
}

func secretName(name string) string { return namePrefix + sandbox.SafeName(name) }

func metaOf(object, name, id string) kubeapi.Meta {
	return kubeapi.Meta{
		Name: object, Annotations: map[string]string{annotationName: name},
		Labels: map[string]string{labelID: id, labelName: sandbox.SafeName(name)},
	}
}

// parseRecord's errors quote nothing, since a record has tokens.
func parseRecord(text []byte) (s stored, _ error) {
	switch err := json.Unmarshal(text, &s); {
	case s.Format > format:
		return stored{}, fmt.Errorf("has the format %d, which %w", s.Format, sandbox.ErrLaterFormat)
	case err != nil, s.Format != format, s.ID == "", s.Pod.Name == "", !strings.HasPrefix(s.Pod.Volume, volumePrefix), s.Spec.CheckWords() != nil:
		return stored{}, errors.New("has a damaged record, so it can only be deleted")
	}
	return s, nil
}

func (d *Driver) placeOf(secret *kubeapi.Secret) *place {
	p := &place{driver: d, secret: secret.Meta}
	if p.stored, p.damage = parseRecord(secret.Data[recordKey]); p.damage != nil {
		p.Name, p.ID, p.Created = secret.Annotations[annotationName], secret.Labels[labelID], secret.Created
		p.damage = fmt.Errorf("the sandbox %q %w", p.Name, p.damage)
	}
	if p.Pod.api = d.api; p.stored.Former != nil {
		p.stored.Former.Pod.api = d.api
	}
	return p
}

// store makes the Secret of a new sandbox. Of two clients that want one name, the cluster takes the first.
func (p *place) store(ctx context.Context) error {
	text, err := json.Marshal(p.stored)
	if err != nil {
		return err
	}
	secret := &kubeapi.Secret{Meta: metaOf(secretName(p.Name), p.Name, p.ID), Type: secretType, Data: map[string][]byte{recordKey: text}}
	if secret, err = p.driver.api.Secrets().Create(ctx, secret); kubeapi.IsTaken(err) {
		return sandbox.NameTaken(p.Name)
	} else if err != nil {
		return fmt.Errorf("store the record of %q: %w", p.Name, noRoom(err))
	}
	p.secret = secret.Meta
	return nil
}

// update applies change to the latest record, in one step. It fails if the sandbox has another pod by now: locks do not hold between machines.
func (p *place) update(ctx context.Context, change func(*stored) error) error {
	for secrets := p.driver.api.Secrets(); ; {
		next := p.stored
		if err := change(&next); err != nil {
			return err
		}
		text, err := json.Marshal(next)
		if err != nil {
			return err
		}
		secret, err := secrets.Patch(ctx, p.secret.Name, kubeapi.Patch{Meta: kubeapi.PatchMeta{ResourceVersion: p.secret.ResourceVersion}, Data: map[string][]byte{recordKey: text}})
		if err == nil {
			p.stored, p.secret = next, secret.Meta
			return nil
		} else if code := kubeapi.CodeOf(err); code == http.StatusConflict || code == http.StatusNotFound {
			secret, err = secrets.Get(ctx, p.secret.Name)
		}
		switch {
		case err != nil:
			return fmt.Errorf("store the record of %q: %w", p.Name, err)
		case secret == nil || secret.UID != p.secret.UID:
			return fmt.Errorf("%w named %q any more", sandbox.ErrNotFound, p.Name)
		}
		latest := p.driver.placeOf(secret)
		if latest.Pod.UID != p.Pod.UID {
			return p.errChanged()
		}
		p.stored, p.secret = latest.stored, latest.secret
	}
}

func (p *place) errChanged() error {
	return fmt.Errorf("another machine has changed the sandbox %q meanwhile: try again", p.Name)
}

func noRoom(err error) error {
	if isOverQuota(err) {
		return fmt.Errorf("%w: %w", sandbox.ErrNoRoom, err)
	}
	return err
}
