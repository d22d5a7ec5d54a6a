// Package kubernetes is the driver for a cluster. A sandbox is a pod, and a Secret is its record.
//
//	pod ─┬─ install   copies the daemon from our image to a volume
//	     ├─ survey    tells the USER, WORKDIR and ENV of any other image
//	     ├─ sandbox   has the image's files, and a supervisor that starts and stops the daemon
//	     └─ keeper    shares the workspace, and has the checkpoints where no command reaches them
//
// A change makes another pod aside, and one write to the Secret makes that the sandbox. All else goes through the cluster's exec.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/kubeapi"
	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
	"a13n-sandbox/image/store"
)

// Name is the driver's.
const Name = "kubernetes"

const (
	// nodeBytes is the memory that a node is taken to have. To read the nodes would take a right over the whole cluster.
	nodeBytes        = 8 << 30
	defaultDiskBytes = 10 << 30
)

// releaseImage is the image that was published with this program. The Makefile sets it for a release.
var releaseImage string

// A Driver has the sandboxes of one namespace.
type Driver struct {
	// image has the daemon, and is the root of presets.
	image     string
	diskBytes uint64

	// isChosen is set once the user is known to want this cluster. Until then it is not dialled.
	isChosen atomic.Bool
	target   func() (kubeapi.Target, error)
	// api is valid once open has succeeded.
	api  *kubeapi.Client
	open func() error
	// maker tells this user's unfinished changes from those whose locks we cannot see.
	maker func() (string, error)
	// gateways has each runtime class with which the namespace has admitted a gateway.
	gateways sync.Map
}

// New reads and dials nothing yet.
func New(config userconfig.Config) *Driver {
	d := &Driver{
		image:     cmp.Or(config.KubernetesImage, releaseImage, userconfig.DefaultImage),
		diskBytes: cmp.Or(config.KubernetesDiskBytes, defaultDiskBytes),
		maker:     sync.OnceValues(ownMaker),
	}
	d.isChosen.Store(config.Driver == Name || config.KubernetesContext != "" || config.KubernetesNamespace != "")
	d.target = sync.OnceValues(func() (kubeapi.Target, error) {
		return kubeapi.Find(config.KubernetesContext, config.KubernetesNamespace)
	})
	d.open = sync.OnceValue(func() error {
		target, err := d.target()
		if err == nil {
			d.api, err = target.Open()
		}
		return err
	})
	return d
}

// Name returns [Name].
func (*Driver) Name() string { return Name }

// IsNamedOnly implements sandbox.NamedOnly.
func (*Driver) IsNamedOnly() {}

// Examine implements sandbox.Examiner.
func (d *Driver) Examine(context.Context) error {
	if inUse, err := d.inUse(); inUse || err != nil {
		return err
	}
	return errors.New("no cluster is asked until you choose one: run a13n-sandbox doctor --test --driver " + Name)
}

const whyNoLimit = "only the kubelet's podPidsLimit limits the processes of a pod"

// Abilities has the cluster admit a pod in a dry run.
func (d *Driver) Abilities(ctx context.Context, spec sandbox.Spec) (sandbox.Abilities, error) {
	if spec.Image != "" {
		if _, err := inRegistry(spec.Image); err != nil {
			return sandbox.Abilities{}, err
		}
	}
	d.isChosen.Store(true)
	if err := d.open(); err != nil {
		return sandbox.Abilities{}, &sandbox.UnavailableError{Cause: err, Remedy: "give this machine a kubeconfig, or use another driver"}
	}
	whyOnlyOpen, err := d.tryGateway(ctx, spec.RuntimeClass)
	if err != nil {
		return sandbox.Abilities{}, &sandbox.UnavailableError{Cause: fmt.Errorf("no sandbox can be made in the namespace %q: %w", d.api.Namespace, err)}
	}
	return sandbox.Abilities{
		MemoryBytes: nodeBytes, LimitsMemory: true, LimitsCPU: true, WhyNoLimit: whyNoLimit,
		WhyOnlyOpen: whyOnlyOpen, SavesOnlyWorkspace: true, IsRemote: true, HasRuntimeClasses: true,
		Facts: d.facts(spec, nil, d.diskBytes),
	}, nil
}

// inRegistry refuses an image that a node could not pull.
func inRegistry(image string) (store.Reference, error) {
	reference, err := store.Parse(image)
	if err == nil && (image == sandbox.HostImage || reference.Kind != store.Registry && reference.Kind != store.Anonymous) {
		err = fmt.Errorf("the image %q is on this machine, and a cluster's nodes pull from registries: push it to one", image)
	}
	return reference, err
}

// tryGateway returns why the namespace admits only pods that have none, if so.
func (d *Driver) tryGateway(ctx context.Context, runtimeClass string) (whyNot string, _ error) {
	if _, isKnown := d.gateways.Load(runtimeClass); isKnown {
		return "", nil
	}
	try := func(network sandbox.Network) error {
		r := sandbox.Record{Name: "trial", Spec: sandbox.Spec{Network: network, RuntimeClass: runtimeClass, MemoryBytes: helperBytes}}
		_, err := d.api.Pods().Try(ctx, d.manifest(r, d.newPod(r.Name, d.image), false))
		if isOverQuota(err) {
			return nil // that is judged last, and a server must start in a namespace that is full
		}
		return err
	}
	refusal := try(sandbox.NetworkNone)
	if refusal == nil {
		d.gateways.Store(runtimeClass, nil)
		return "", nil
	} else if kubeapi.CodeOf(refusal) == 0 {
		return "", refusal
	}
	_, said, _ := strings.Cut(refusal.Error(), "is forbidden: ")
	return fmt.Sprintf("the namespace %q refuses what the daemon's gateway needs (%s). Give it the Pod Security level privileged, "+
		"or choose the network open and leave it to the cluster's NetworkPolicies", d.api.Namespace, cmp.Or(said, refusal.Error())), try(sandbox.NetworkOpen)
}

func isOverQuota(err error) bool {
	return kubeapi.CodeOf(err) != 0 && strings.Contains(err.Error(), "exceeded quota")
}

// facts takes nil for a sandbox whose image has not been read.
func (d *Driver) facts(spec sandbox.Spec, commands *guest.Commands, diskBytes uint64) []sandbox.Fact {
	where, added := fmt.Sprintf("in the namespace %q of %s", d.api.Namespace, d.api.Server()), "none"
	if spec.RuntimeClass != "" {
		where += fmt.Sprintf(", with the runtime class %q", spec.RuntimeClass)
	}
	if hasGateway(spec) {
		added = strings.Join(gatewayCapabilities, ", ") + " and no AppArmor profile, for the daemon alone"
	}
	return append(guest.ImageFacts(spec, commands),
		sandbox.Fact{Subject: "pod", Text: where + "; if it is evicted or deleted, the sandbox is lost"},
		sandbox.Fact{Subject: "disk", Text: quantity.FormatSize(diskBytes) + ", past which the pod is evicted"},
		sandbox.Fact{Subject: "added capabilities", Text: added})
}

// List asks only a cluster that the user has chosen.
func (d *Driver) List(ctx context.Context) (places []sandbox.Place, _ error) {
	if inUse, err := d.inUse(); !inUse || err != nil {
		return nil, err
	}
	secrets, err := d.api.Secrets().List(ctx, labelID)
	if err != nil {
		return nil, err
	} else if len(secrets) == 0 {
		d.forgetIfIdle()
		return nil, nil
	}
	pods, err := d.api.Pods().List(ctx, labelID)
	if err != nil {
		return nil, err
	}
	byName := map[string]*kubeapi.Pod{}
	for _, each := range pods {
		byName[each.Name] = each
	}
	for _, secret := range secrets {
		p := d.placeOf(secret)
		if p.judge(byName[p.Pod.Name]); p.loss != "" {
			p, err = d.find(ctx, p.Name) // a change may have come between the two lists
		}
		if err == nil {
			places = append(places, p)
		} else if !errors.Is(err, sandbox.ErrNotFound) {
			return nil, err
		}
		err = nil
	}
	return places, nil
}

// Find asks only a cluster that the user has chosen.
func (d *Driver) Find(ctx context.Context, name string) (sandbox.Place, error) {
	if inUse, err := d.inUse(); !inUse || err != nil {
		return nil, cmp.Or(err, sandbox.ErrNotFound)
	}
	p, err := d.find(ctx, name)
	if err != nil {
		return nil, err
	}
	return p, nil
}

// find takes a pod for lost only if the record still names it afterwards.
func (d *Driver) find(ctx context.Context, name string) (p *place, _ error) {
	for {
		secret, err := d.api.Secrets().Get(ctx, secretName(name))
		switch {
		case err != nil:
			return nil, err
		case secret == nil:
			return nil, sandbox.ErrNotFound
		case p != nil && p.secret.ResourceVersion == secret.ResourceVersion:
			return p, nil
		}
		if p = d.placeOf(secret); p.damage != nil {
			return p, nil
		}
		found, err := d.api.Pods().Get(ctx, p.Pod.Name)
		if err != nil {
			return nil, err
		} else if p.judge(found); p.loss == "" {
			return p, nil
		}
	}
}
