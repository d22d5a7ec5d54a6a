//go:build linux

package deploy

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

// A site runs the first pod of a fleet: on the cluster, or else under Docker.
type site interface {
	// listen returns a listener that pods can dial.
	listen() net.Listener
	// deploy returns once the pod is ready. level is the namespace's Pod Security level.
	deploy(manifests, level string)
	// replacePod returns once a new pod is ready on the volumes of the old.
	replacePod()
	// dialService connects to the pod as the Service says to.
	dialService(context.Context) (net.Conn, error)
}

func newSite(t *testing.T) site {
	if nodeAddress != "" {
		return newNamespace(t)
	}
	return newDockerPod(t)
}

// render returns the manifests of a user's kustomization, which adds settings to one of our directories.
func render(t *testing.T, resource, settings string, files map[string]string) string {
	t.Helper()
	directory := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(directory, "ours"), os.DirFS("../../image/kubernetes")))
	split := strings.LastIndex(image, ":")
	write(t, filepath.Join(directory, "kustomization.yaml"), fmt.Sprintf(`
resources: [ours/%s]
images: [{name: a13n-sandbox, newName: %q, newTag: %q}]
replicas: [{name: a13n-envd, count: 1}]
%s`, resource, image[:split], image[split+1:], settings), 0o600)
	for name, text := range files {
		write(t, filepath.Join(directory, name), text, 0o600)
	}
	return run(t, "kubectl", "kustomize", directory)
}

// A fleet is a user's choice among our files, for pods that connect.
type fleet struct {
	resource, component string
	// spec is a line for the pod's spec.
	spec string
}

// connectingTo renders f so that it finds and trusts h.
func (f fleet) connectingTo(t *testing.T, h *host) string {
	t.Helper()
	return render(t, f.resource, `
components: [`+f.component+`]
configMapGenerator: [{name: a13n-envd, literals: ["host-url=`+h.namedURL()+`"], files: [ca.pem]}]
patches: [{path: patch.yaml}]`,
		map[string]string{"ca.pem": h.authority(), "patch.yaml": fmt.Sprintf(`
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: a13n-envd}
spec:
  template:
    spec:
      hostAliases: [{ip: %s, hostnames: [%s, other.test]}]
      volumes: [{name: host, projected: {sources: [configMap: {name: a13n-envd}]}}]
      containers:
        - name: sandbox
          args: [a13n-envd, connect, $(HOST_URL), --ca-file, /etc/host/ca.pem]
          env: [{name: A13N_ENVD_EGRESS_PRIVATE_RANGES, value: %[1]s}]
          volumeMounts: [{name: host, mountPath: /etc/host}]
      %[3]s`, h.Listener.Addr().(*net.TCPAddr).IP, hostName, f.spec)})
}

func startHost(t *testing.T, s site) *host {
	h := newHost(t, s.listen())
	h.StartTLS()
	return h
}

func TestAPodPairsOnceAndKeepsItsWorkspace(t *testing.T) {
	s := newSite(t)
	h := startHost(t, s)
	s.deploy(fleet{resource: "base"}.connectingTo(t, h), "baseline")
	first := h.device(t)
	session := open(t, first, nil)
	session.checkSandbox()
	checkCleanUp(t, first)
	require.Empty(t, session.sh("echo kept >note"))

	s.replacePod()
	second := h.device(t)
	assert.Equal(t, first.Descriptor().GetDeviceId(), second.Descriptor().GetDeviceId())
	assert.NotEqual(t, first.Descriptor().GetGeneration(), second.Descriptor().GetGeneration())
	assert.Equal(t, "kept", open(t, second, nil).sh("cat note"))
	assert.Equal(t, []string{"a13n-envd-0"}, h.names())
}

func renderHTTP(t *testing.T, certificate harness.Certificate, token string) string {
	return render(t, "overlays/http", `
secretGenerator:
  - {name: a13n-envd-token, files: [token]}
  - {name: a13n-envd-tls, type: kubernetes.io/tls, files: [tls.crt, tls.key]}`,
		map[string]string{"token": token + "\n", "tls.crt": certificate.PEM, "tls.key": certificate.KeyPEM})
}

func TestTheHTTPOverlayServesOnlyWithTheToken(t *testing.T) {
	s, certificate, token := newSite(t), harness.NewCertificate(t), newName()
	s.deploy(renderHTTP(t, certificate, token), "baseline")

	endpoint := client.Endpoint{URL: "https://127.0.0.1", Token: "wrong", TLS: certificate.Trust(), Dialer: s.dialService}
	_, err := client.Dial(harness.Context(t), endpoint, greeting)
	require.ErrorContains(t, err, "token")

	endpoint.Token = token
	device, err := client.Dial(harness.Context(t), endpoint, greeting)
	require.NoError(t, err)
	defer device.Close()
	session := open(t, device, nil)
	session.checkSandbox()
	for _, file := range []string{"token", "tls.key"} {
		assert.Contains(t, session.sh("cat /etc/a13n-envd/"+file), "Permission denied")
	}
}

func TestTheEgressOverlayHoldsEverySessionToAPolicy(t *testing.T) {
	s := newSite(t)
	h := startHost(t, s)
	s.deploy(fleet{resource: "overlays/egress"}.connectingTo(t, h), "privileged")
	device := h.device(t)

	_, err := device.OpenSession(harness.Context(t), client.SessionOptions{})
	require.ErrorContains(t, err, "egress")

	session := open(t, device, onlyTheHost())
	session.checkSandbox()
	fetch := "curl -sS --cacert /etc/host/ca.pem " + h.namedURL() + "/hello"
	assert.Equal(t, "hello", session.sh(fetch))
	assert.Contains(t, session.sh(strings.Replace(fetch, hostName, "other.test", 1)), "Could not resolve host")
}

func TestSudoUnderEgressIsRootButNotTheDaemon(t *testing.T) {
	s := newSite(t)
	h := startHost(t, s)
	s.deploy(fleet{resource: "overlays/egress", component: "ours/components/sudo"}.connectingTo(t, h), "privileged")
	session := open(t, h.device(t), onlyTheHost())
	assert.Equal(t, "root", session.sh("sudo -n id -un"))
	assert.Equal(t, "installed", session.sh(`mkdir -p p/DEBIAN p/opt; echo installed >p/opt/proof
		printf '%s\n' 'Package: p' 'Version: 1' 'Architecture: all' 'Maintainer: test' 'Description: test' >p/DEBIAN/control
		dpkg-deb --build p >/dev/null; sudo -n dpkg --install p.deb >/dev/null; cat /opt/proof`))
	assert.Empty(t, session.sh("sudo -n find /var/lib/a13n-envd -name credential"))
}

func onlyTheHost() *eipv1.SessionConfiguration {
	return &eipv1.SessionConfiguration{EgressMode: eipv1.EgressMode_CONTROLLED, Egress: &eipv1.EgressPolicy{
		Destinations: &eipv1.EgressDestinations{Mode: &eipv1.EgressDestinations_Allowlist{Allowlist: &eipv1.AllowedDestinations{Hosts: []string{hostName}}}},
	}}
}
