//go:build linux

package deploy

import (
	"context"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// A namespace is a site on the cluster.
type namespace struct {
	t    *testing.T
	name string
}

func newNamespace(t *testing.T) namespace {
	needCluster(t)
	n := namespace{t, newName()}
	run(t, "kubectl", "create", "namespace", n.name)
	// That frees the node's CPUs for the next test's requests.
	t.Cleanup(func() { n.kubectl("delete", "statefulsets", "--all", "--wait=false") })
	logOnFailure(t, "kubectl", "--namespace", n.name, "events")
	logOnFailure(t, "kubectl", "--namespace", n.name, "logs", "--all-containers", "a13n-envd-0")
	return n
}

func (n namespace) kubectl(args ...string) string {
	n.t.Helper()
	return run(n.t, append([]string{"kubectl", "--namespace", n.name}, args...)...)
}

func (n namespace) listen() net.Listener {
	listener, err := net.Listen("tcp", nodeAddress+":0")
	require.NoError(n.t, err)
	return listener
}

// apply fails on an unknown field, and on any warning.
func (n namespace) apply(manifests string, flags ...string) (string, error) {
	return try(manifests, append([]string{"kubectl", "--namespace", n.name, "apply", "--validate=strict", "--warnings-as-errors", "--filename=-"}, flags...)...)
}

func (n namespace) setLevel(level string) {
	n.kubectl("label", "--overwrite", "namespace", n.name, "pod-security.kubernetes.io/enforce="+level, "pod-security.kubernetes.io/warn="+level)
}

func (n namespace) deploy(manifests, level string) {
	n.setLevel(level)
	n.provide(0)
	output, err := n.apply(manifests)
	require.NoError(n.t, err, output)
	n.awaitPod(0)
}

// provide does a provisioner's work for one pod.
func (n namespace) provide(ordinal int) {
	for _, claim := range []string{"state", "workspace"} {
		name := fmt.Sprintf("%s-a13n-envd-%d", claim, ordinal)
		feed(n.t, fmt.Sprintf(`
apiVersion: v1
kind: PersistentVolume
metadata: {name: %[1]s-%[2]s}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 10Gi}
  claimRef: {namespace: %[1]s, name: %[2]s}
  hostPath: {path: %[3]q}`, n.name, name, newVolume(n.t, filepath.Join("/var/lib/volumes", n.name), claim+fmt.Sprint(ordinal))),
			"kubectl", "create", "--filename=-")
	}
}

func (n namespace) awaitPod(ordinal int) {
	n.t.Helper()
	for _, condition := range []string{"create", "condition=Ready"} {
		n.kubectl("wait", "--for="+condition, "--timeout="+(2*harness.Patience).String(), fmt.Sprintf("pod/a13n-envd-%d", ordinal))
	}
}

func (n namespace) replacePod() {
	n.kubectl("delete", "pod", "a13n-envd-0")
	n.awaitPod(0)
}

// dialService reads what the cluster's DNS would answer for a13n-envd-0.a13n-envd.
func (n namespace) dialService(ctx context.Context) (net.Conn, error) {
	var address string
	eventually(n.t, "the Service lists the pod", func() bool {
		address, _ = try("", "kubectl", "--namespace", n.name, "get", "endpointslices", "--selector=kubernetes.io/service-name=a13n-envd",
			`--output=jsonpath={.items[*].endpoints[?(@.hostname=="a13n-envd-0")].addresses[0]}:{.items[*].ports[0].port}`)
		return strings.HasPrefix(address, "10.")
	})
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func TestPodSecurityLevelsAreAsDocumented(t *testing.T) {
	n := newNamespace(t)
	for _, c := range []struct{ resource, settings, needs, tooStrict string }{
		{"base", "", "baseline", "restricted"},
		{"overlays/http", "", "baseline", "restricted"},
		{"base", "components: [ours/components/sudo]", "baseline", "restricted"},
		{"overlays/egress", "", "privileged", "baseline"},
		{"overlays/http", "components: [ours/components/egress]", "privileged", "baseline"},
	} {
		manifests := render(t, c.resource, c.settings, nil)
		n.setLevel(c.needs)
		eventually(t, c.resource+" passes "+c.needs, func() bool {
			output, err := n.apply(manifests, "--dry-run=server")
			t.Log(output)
			return err == nil
		})
		n.setLevel(c.tooStrict)
		eventually(t, c.resource+" fails "+c.tooStrict, func() bool {
			output, _ := n.apply(manifests, "--dry-run=server")
			return strings.Contains(output, `would violate PodSecurity "`+c.tooStrict)
		})
	}
}

func TestReplicasAreSeparateDevicesAndStartAmongAServicesVariables(t *testing.T) {
	n := newNamespace(t)
	h := startHost(t, n)
	n.kubectl("create", "service", "clusterip", "a13n-envd", "--tcp=7788")
	n.deploy(fleet{resource: "base", spec: "enableServiceLinks: true"}.connectingTo(t, h), "baseline")
	first := h.device(t)
	require.Empty(t, open(t, first, nil).sh("touch mine"))

	n.provide(1)
	n.kubectl("scale", "statefulset", "a13n-envd", "--replicas=2")
	n.awaitPod(1)
	second := h.device(t)
	assert.NotEqual(t, first.Descriptor().GetDeviceId(), second.Descriptor().GetDeviceId())
	assert.ElementsMatch(t, []string{"a13n-envd-0", "a13n-envd-1"}, h.names())
	assert.Empty(t, open(t, second, nil).sh("ls"))
	assert.Subset(t, strings.Fields(n.kubectl("exec", "a13n-envd-1", "--", "bash", "-c", "compgen -e")),
		[]string{"A13N_ENVD_SERVICE_HOST", "A13N_ENVD_SERVICE_PORT", "A13N_ENVD_PORT", "A13N_ENVD_PORT_7788_TCP_ADDR"})
}
