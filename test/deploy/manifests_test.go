//go:build linux

package deploy

import (
	"encoding/base64"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

// manifests are the parts of rendered Kubernetes objects that decide how a container runs.
type manifests struct {
	pod         podSpec
	servicePort string
	// data has the content of ConfigMaps and Secrets, by name.
	data map[string]map[string]string
}

type podSpec struct {
	InitContainers  []container `yaml:"initContainers"`
	Containers      []container
	SecurityContext struct {
		RunAsUser  string                `yaml:"runAsUser"`
		RunAsGroup string                `yaml:"runAsGroup"`
		Seccomp    struct{ Type string } `yaml:"seccompProfile"`
	} `yaml:"securityContext"`
	HostAliases []struct {
		IP        string
		Hostnames []string
	} `yaml:"hostAliases"`
	Volumes []struct {
		Name      string
		Projected struct {
			DefaultMode os.FileMode `yaml:"defaultMode"`
			Sources     []map[string]struct{ Name string }
		}
	}
}

type container struct {
	Image         string
	Command, Args []string
	Env           []struct {
		Name, Value string
		From        struct {
			ConfigMap struct{ Name, Key string } `yaml:"configMapKeyRef"`
			Field     struct {
				Path string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	Ports []struct {
		Name   string
		Number string `yaml:"containerPort"`
	}
	Startup         probe `yaml:"startupProbe"`
	Liveness        probe `yaml:"livenessProbe"`
	Readiness       probe `yaml:"readinessProbe"`
	SecurityContext struct {
		Escalation   bool                  `yaml:"allowPrivilegeEscalation"`
		AppArmor     struct{ Type string } `yaml:"appArmorProfile"`
		Capabilities struct{ Add, Drop []string }
	} `yaml:"securityContext"`
	Resources struct{ Limits struct{ Memory string } }
	Mounts    []struct {
		Name     string
		Path     string `yaml:"mountPath"`
		SubPath  string `yaml:"subPath"`
		ReadOnly bool   `yaml:"readOnly"`
	} `yaml:"volumeMounts"`
}

type probe struct {
	Get struct{ Path, Port string } `yaml:"httpGet"`
}

// port returns the number of a named port, or "".
func (c container) port(name string) string {
	for _, port := range c.Ports {
		if port.Name == name {
			return port.Number
		}
	}
	return ""
}

func parse(t *testing.T, text string) manifests {
	m := manifests{data: map[string]map[string]string{}}
	for decoder := yaml.NewDecoder(strings.NewReader(text)); ; {
		var object struct {
			Kind     string
			Metadata struct{ Name string }
			Data     map[string]string
			Spec     struct {
				Template struct{ Spec podSpec }
				Ports    []struct {
					Target string `yaml:"targetPort"`
				}
			}
		}
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return m
		}
		require.NoError(t, err)
		switch object.Kind {
		case "StatefulSet":
			m.pod = object.Spec.Template.Spec
		case "Service":
			m.servicePort = object.Spec.Ports[0].Target
		case "Secret":
			for key, encoded := range object.Data {
				value, err := base64.StdEncoding.DecodeString(encoded)
				require.NoError(t, err)
				object.Data[key] = string(value)
			}
			fallthrough
		case "ConfigMap":
			m.data[object.Metadata.Name] = object.Data
		}
	}
}
