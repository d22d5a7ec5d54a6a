package kubernetes

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"time"

	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/kubeapi"
	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/sandbox"
)

// The containers.
const (
	installName = "install"
	surveyName  = "survey"
	sandboxName = "sandbox"
	keeperName  = "keeper"
)

const (
	volumePrefix = "/.a13n-"
	// imageDaemon is in our image.
	imageDaemon = "/usr/local/bin/" + launch.PodDaemon

	// These are the keeper's.
	keeperFiles       = "/kept"
	keeperCheckpoints = keeperFiles + "/checkpoints"
	keeperSocket      = keeperFiles + "/" + orderSocket
	keeperHistory     = "/history"

	// orderSocket is where a supervisor listens.
	orderSocket = "orders.sock"
	// historyName is the daemon's directory in the volume of the history.
	historyName = "steps"
)

const (
	// helperBytes is the memory of each container but the sandbox, and the most that the sandbox reserves on its node.
	helperBytes = 256 << 20
	// expiryMargin lets the daemon end its Sessions before the kubelet ends the pod.
	expiryMargin = 30 * time.Second
)

var gatewayCapabilities = []string{"SYS_ADMIN", "NET_ADMIN", "NET_RAW"}

// hasGateway is true of all but an open network. A NetworkPolicy could not stand in, since a cluster may ignore it without a word.
func hasGateway(spec sandbox.Spec) bool { return !spec.IsOpen() || spec.NeedsGateway() }

func (d *Driver) newPod(name, image string) pod {
	return pod{
		Name: namePrefix + sandbox.HostName(name) + "-" + sandbox.RandomWord()[:8], Image: image,
		Volume: volumePrefix + sandbox.RandomWord(), DiskBytes: d.diskBytes, api: d.api,
	}
}

// in returns the path in the sandbox of an entry of the daemon's volume.
func (p pod) in(names ...string) string { return path.Join(append([]string{p.Volume}, names...)...) }

// manifest is the whole of what a sandbox is given. With isSeeded, its workspace starts as its image's.
func (d *Driver) manifest(r sandbox.Record, p pod, isSeeded bool) *kubeapi.Pod {
	daemon := kubeapi.Mount{Name: "daemon", Path: p.Volume, ReadOnly: true}
	kept := kubeapi.Mount{Name: "kept", Path: p.in(launch.PodKept)}
	workspace := kubeapi.Mount{Name: "workspace", Path: sandbox.Workspace}

	install := helper(installName, d.image, p, imageDaemon, launch.PodInstall, p.Volume)
	install.Mounts = []kubeapi.Mount{{Name: daemon.Name, Path: p.Volume}, kept}

	survey := helper(surveyName, p.Image, p, p.in(launch.PodDaemon), launch.PodSurvey, p.in(launch.PodKept, launch.PodImageFile))
	survey.Security.UID, survey.Security.GID, survey.Mounts = nil, nil, []kubeapi.Mount{daemon, kept}
	if isSeeded {
		survey.Command = append(survey.Command, p.in(launch.PodSeed))
		survey.Mounts = append(survey.Mounts, kubeapi.Mount{Name: workspace.Name, Path: p.in(launch.PodSeed)})
	}

	keeper := helper(keeperName, d.image, p, imageDaemon, launch.PodSupervise, keeperSocket)
	keeper.Mounts = []kubeapi.Mount{{Name: kept.Name, Path: keeperFiles}, workspace, {Name: "history", Path: keeperHistory}}

	own := sandboxContainer(r.Spec, p)
	own.Mounts = []kubeapi.Mount{daemon, workspace, {Name: "state", Path: p.in(launch.PodState)}, {Name: "history", Path: p.in(launch.PodHistory)}}
	if r.KeepsSteps {
		own.Mounts = append(own.Mounts, kubeapi.Mount{Name: "hook", Path: guest.HookDirectory})
	}
	if r.IsOnce() {
		own.Command, keeper.Command = append(own.Command, launch.Leased), append(keeper.Command, launch.Leased)
	}

	spec := kubeapi.PodSpec{
		InitContainers: []kubeapi.Container{install}, Containers: []kubeapi.Container{own, keeper},
		Hostname: sandbox.HostName(r.Name), RuntimeClass: r.RuntimeClass, NodeSelector: map[string]string{"kubernetes.io/os": "linux"},
		RestartPolicy: "Never", // a container that started again would have lost its files without a word
	}
	// Or each public name would first be tried below the cluster's own domains.
	spec.DNS.Options = []kubeapi.Variable{{Name: "ndots", Value: "1"}}
	if r.Image != "" {
		spec.InitContainers = append(spec.InitContainers, survey)
	}
	if r.IsOnce() {
		spec.Hostname = "sandbox"
	}
	if !r.Expires.IsZero() {
		spec.DeadlineSeconds = int64((max(time.Until(r.Expires), 0) + expiryMargin).Seconds())
	}
	for _, name := range []string{daemon.Name, kept.Name, workspace.Name, "state", "history", "hook"} {
		volume := kubeapi.Volume{Name: name}
		if name == workspace.Name {
			volume.EmptyDir.SizeLimit = strconv.FormatUint(p.DiskBytes, 10)
		}
		spec.Volumes = append(spec.Volumes, volume)
	}
	manifest := &kubeapi.Pod{Meta: metaOf(p.Name, r.Name, r.ID), Spec: spec}
	// An autoscaler would otherwise evict it to empty its node.
	manifest.Annotations["cluster-autoscaler.kubernetes.io/safe-to-evict"], manifest.Annotations["karpenter.sh/do-not-disrupt"] = "false", "true"
	return manifest
}

// helper is a container in which only our program runs, as root with the rights over files.
// A pod's disk limit is the sum of its containers', so the keeper's doubles it for the checkpoints.
func helper(name, image string, p pod, program string, args ...string) kubeapi.Container {
	c := kubeapi.Container{
		Name: name, Image: image, Command: append([]string{program, launch.PodCommand}, args...), MessagePolicy: "FallbackToLogsOnError",
		Security: kubeapi.Security{UID: new(0), GID: new(0), Seccomp: kubeapi.Profile{Type: "RuntimeDefault"}},
		Resources: kubeapi.Resources{
			Requests: map[string]string{"cpu": "10m", "memory": "16Mi", "ephemeral-storage": "0"},
			Limits:   map[string]string{"cpu": "1", "memory": strconv.Itoa(helperBytes), "ephemeral-storage": strconv.FormatUint(p.DiskBytes, 10)},
		},
	}
	c.Security.Capabilities.Drop, c.Security.Capabilities.Add = []string{"ALL"}, []string{"CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID"}
	return c
}

// sandboxContainer has the runtime's usual capabilities, so that root and sudo work as in any container.
func sandboxContainer(spec sandbox.Spec, p pod) kubeapi.Container {
	const reservedMillicores, reservedDiskBytes = 50, 1 << 30
	c := helper(sandboxName, p.Image, p, p.in(launch.PodDaemon), launch.PodSupervise, p.in(launch.PodState, orderSocket))
	c.Directory, c.Security.Escalates, c.MessagePolicy = "/", true, "File" // its log is the audit log
	if c.Security.Capabilities.Drop, c.Security.Capabilities.Add = []string{"NET_RAW"}, nil; hasGateway(spec) {
		c.Security.Capabilities.Drop, c.Security.Capabilities.Add = nil, gatewayCapabilities
		c.Security.AppArmor.Type = "Unconfined" // the default profile refuses every mount
	}
	c.Resources = kubeapi.Resources{Requests: map[string]string{}, Limits: map[string]string{}}
	for _, each := range []struct {
		resource, unit  string
		reserved, limit uint64
	}{{"cpu", "m", reservedMillicores, spec.Millicores}, {"memory", "", helperBytes, spec.MemoryBytes}, {"ephemeral-storage", "", reservedDiskBytes, p.DiskBytes}} {
		if each.limit != 0 {
			c.Resources.Limits[each.resource], each.reserved = fmt.Sprint(each.limit, each.unit), min(each.reserved, each.limit)
		}
		c.Resources.Requests[each.resource] = fmt.Sprint(each.reserved, each.unit)
	}
	return c
}

// checkAdmitted refuses a pod whose sandbox the cluster's webhooks have given files or variables that we cannot keep from commands.
func checkAdmitted(asked, admitted *kubeapi.Pod) error {
	got := containerIn(admitted, sandboxName)
	for _, mount := range got.Mounts {
		if !slices.Contains(containerIn(asked, sandboxName).Mounts, mount) {
			return fmt.Errorf("the cluster mounts %s in each pod of this namespace, where commands could read it: use a namespace without that", mount.Path)
		}
	}
	if len(got.EnvFrom)+len(containerIn(admitted, surveyName).EnvFrom)+len(containerIn(admitted, installName).EnvFrom) > 0 {
		return fmt.Errorf("the cluster gives the pod %s variables by envFrom, which cannot be told from its image's: use a namespace without that", admitted.Name)
	}
	return nil
}

// containerIn returns the zero value if there is none.
func containerIn(in *kubeapi.Pod, name string) kubeapi.Container {
	for _, c := range slices.Concat(in.Spec.InitContainers, in.Spec.Containers) {
		if c.Name == name {
			return c
		}
	}
	return kubeapi.Container{}
}
