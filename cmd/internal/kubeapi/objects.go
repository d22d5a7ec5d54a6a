package kubeapi

import "time"

// The types here have only those fields of Kubernetes' own that the driver writes or reads.

// Meta is an object's metadata.
type Meta struct {
	Name            string            `json:"name"`
	UID             string            `json:"uid,omitempty"`
	ResourceVersion string            `json:"resourceVersion,omitempty"`
	Labels          map[string]string `json:"labels,omitempty"`
	Annotations     map[string]string `json:"annotations,omitempty"`
	Created         time.Time         `json:"creationTimestamp,omitzero"`
	Deleted         time.Time         `json:"deletionTimestamp,omitzero"`
}

// An Owner is an object whose deletion deletes another.
type Owner struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Name       string `json:"name"`
	UID        string `json:"uid"`
}

// A Patch changes only what it has.
type Patch struct {
	Meta PatchMeta         `json:"metadata"`
	Data map[string][]byte `json:"data,omitempty"`
}

// PatchMeta removes a label that is nil. The cluster refuses a UID that is not the object's.
type PatchMeta struct {
	UID             string             `json:"uid,omitempty"`
	ResourceVersion string             `json:"resourceVersion,omitempty"`
	Labels          map[string]*string `json:"labels,omitempty"`
	Owners          []Owner            `json:"ownerReferences,omitempty"`
}

// A Secret holds bytes by name.
type Secret struct {
	Meta `json:"metadata"`
	Type string            `json:"type"`
	Data map[string][]byte `json:"data"`
}

// A Pod is containers on one node.
type Pod struct {
	Meta   `json:"metadata"`
	Spec   PodSpec   `json:"spec"`
	Status PodStatus `json:"status,omitzero"`
}

// A PodSpec is what a Pod is to be. The two switches are on unless they are written.
type PodSpec struct {
	InitContainers  []Container `json:"initContainers"`
	Containers      []Container `json:"containers"`
	Volumes         []Volume    `json:"volumes"`
	MountsToken     bool        `json:"automountServiceAccountToken"`
	HasServiceLinks bool        `json:"enableServiceLinks"`

	Hostname        string            `json:"hostname"`
	RestartPolicy   string            `json:"restartPolicy"`
	RuntimeClass    string            `json:"runtimeClassName,omitempty"`
	NodeSelector    map[string]string `json:"nodeSelector"`
	DeadlineSeconds int64             `json:"activeDeadlineSeconds,omitempty"`
	DNS             struct {
		Options []Variable `json:"options"`
	} `json:"dnsConfig"`
}

// A Variable is a name and its value.
type Variable struct {
	Name  string `json:"name"`
	Value string `json:"value,omitempty"`
}

// A Volume lasts as long as its Pod.
type Volume struct {
	Name     string `json:"name"`
	EmptyDir struct {
		SizeLimit string `json:"sizeLimit,omitempty"`
	} `json:"emptyDir"`
}

// A Container is one of a Pod's.
type Container struct {
	Name      string     `json:"name"`
	Image     string     `json:"image"`
	Command   []string   `json:"command"`
	Directory string     `json:"workingDir,omitempty"`
	Env       []Variable `json:"env,omitempty"`
	EnvFrom   []struct{} `json:"envFrom,omitempty"`
	Mounts    []Mount    `json:"volumeMounts"`
	Security  Security   `json:"securityContext"`
	Resources Resources  `json:"resources"`
	// MessagePolicy says where a ContainerState's Message comes from.
	MessagePolicy string `json:"terminationMessagePolicy"`
}

// A Mount shows a Volume in a Container.
type Mount struct {
	Name     string `json:"name"`
	Path     string `json:"mountPath"`
	ReadOnly bool   `json:"readOnly,omitempty"`
}

// Security is what a Container may do. With no UID it runs as its image's USER.
type Security struct {
	UID          *int `json:"runAsUser,omitempty"`
	GID          *int `json:"runAsGroup,omitempty"`
	Escalates    bool `json:"allowPrivilegeEscalation"`
	Capabilities struct {
		Add  []string `json:"add,omitempty"`
		Drop []string `json:"drop,omitempty"`
	} `json:"capabilities"`
	Seccomp  Profile `json:"seccompProfile"`
	AppArmor Profile `json:"appArmorProfile,omitzero"`
}

// A Profile is seccomp's or AppArmor's.
type Profile struct {
	Type string `json:"type"`
}

// Resources are quantities, by the name of each resource.
type Resources struct {
	Requests map[string]string `json:"requests"`
	Limits   map[string]string `json:"limits"`
}

// A PodStatus is what a Pod is now.
type PodStatus struct {
	Phase          string                                           `json:"phase"`
	Reason         string                                           `json:"reason"`
	Message        string                                           `json:"message"`
	Conditions     []struct{ Type, Status, Reason, Message string } `json:"conditions"`
	InitContainers []ContainerStatus                                `json:"initContainerStatuses"`
	Containers     []ContainerStatus                                `json:"containerStatuses"`
}

// A ContainerStatus has one of the three states.
type ContainerStatus struct {
	Name, ImageID string
	State         struct{ Waiting, Running, Terminated *ContainerState }
}

// A ContainerState says why a container waits or has ended.
type ContainerState struct {
	Reason, Message string
	ExitCode        int
}
