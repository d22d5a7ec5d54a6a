//go:build linux

package deploy

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// serverImage is set where the tests of the kubernetes driver run.
var serverImage = os.Getenv("SANDBOX_TEST_SERVER_IMAGE")

// A laptop is a machine with files of its own, whose kubeconfig has only the rights of image/kubernetes/server.
type laptop struct {
	namespace
	variables []string
}

func newDriverNamespace(t *testing.T, level string) namespace {
	if serverImage == "" {
		t.Skip("runs in make test-kubernetes")
	}
	n := newNamespace(t)
	n.setLevel(level)
	t.Cleanup(func() { n.kubectl("delete", "pods", "--all", "--wait=false") })
	for object := range strings.SplitSeq(run(t, "kubectl", "kustomize", "../../image/kubernetes/server/sandboxes"), "\n---\n") {
		if strings.Contains(object, "\nkind: Role\n") {
			output, err := n.apply(strings.ReplaceAll(object, "a13n-sandboxes", n.name))
			require.NoError(t, err, output)
		}
	}
	n.kubectl("create", "serviceaccount", "user")
	n.kubectl("create", "rolebinding", "user", "--role=a13n-sandbox", "--serviceaccount="+n.name+":user")
	n.kubectl("wait", "--for=create", "--timeout="+harness.Patience.String(), "serviceaccount/default")
	return n
}

func (n namespace) newLaptop(variables ...string) laptop {
	home := n.t.TempDir()
	write(n.t, filepath.Join(home, ".kube", "config"), fmt.Sprintf(`
clusters: [{name: c, cluster: {server: "https://127.0.0.1:6443", certificate-authority: %q}}]
users: [{name: u, user: {token: %q}}]
contexts: [{name: c, context: {cluster: c, user: u, namespace: %s}}]
current-context: c`, filepath.Join(os.Getenv("CLUSTER"), "cert.pem"), n.kubectl("create", "token", "user"), n.name), 0o600)
	return laptop{n, append(variables, "HOME="+home, "A13N_SANDBOX_KUBERNETES_IMAGE="+image)}
}

func (l laptop) try(args ...string) (string, error) {
	return try("", append(append([]string{"env", "--ignore-environment"}, l.variables...), append([]string{harness.Binary(l.t, "a13n-sandbox")}, args...)...)...)
}

func (l laptop) run(args ...string) string {
	l.t.Helper()
	output, err := l.try(args...)
	require.NoError(l.t, err, "%q\n%s", args, output)
	return output
}

func (l laptop) refusal(args ...string) string {
	l.t.Helper()
	output, err := l.try(args...)
	require.Error(l.t, err, "%q\n%s", args, output)
	return output
}

func (l laptop) sh(script string) string {
	l.t.Helper()
	return l.run("exec", "box", "--", "sh", "-ec", script)
}

// awaitLoss waits for the cause too, since a kubelet stops the containers before it says why.
func (l laptop) awaitLoss(cause string) (output string) {
	eventually(l.t, "the sandbox is lost: "+cause, func() bool {
		output, _ = l.try("exec", "box", "--", "true")
		return strings.Contains(output, "is lost") && strings.Contains(output, cause)
	})
	return output
}

func TestTheDriverEnforcesANetworkAndAnotherMachineFindsItsChanges(t *testing.T) {
	n := newDriverNamespace(t, "privileged")
	listener := n.listen()
	web := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "the node") })}
	go func() { _ = web.Serve(listener) }()
	defer web.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	fetch := "curl --silent --fail --max-time 60 http://" + listener.Addr().String() + " || echo refused"
	preset := filepath.Join(t.TempDir(), "preset.toml")
	write(t, preset, "script = '("+fetch+") >/fetched'", 0o644)

	l := n.newLaptop("https_proxy=http://user:password@proxy.test")
	l.run("create", "box", "--driver=kubernetes", "--preset", preset, "--allow-host=allowed.test")
	assert.Equal(t, "refused\nrefused", l.sh("cat /fetched; "+fetch), "neither the preset's step nor a command reaches the node")
	assert.NotRegexp(t, `KUBERNETES|proxy|serviceaccount`, l.sh("env; cat /proc/mounts"))
	l.run("allow", "box", "--allow-private-host", nodeAddress+":"+port)
	l.run("stop", "box")

	assert.NotContains(t, n.newLaptop().run("list"), "box", "a kubeconfig alone asks no cluster")
	other := n.newLaptop("A13N_SANDBOX_KUBERNETES_NAMESPACE=" + n.name)
	assert.Equal(t, "the node", other.sh(fetch))
	assert.Contains(t, other.run("audit", "box"), nodeAddress)

	n.kubectl("delete", "pods", "--all")
	assert.Contains(t, l.refusal("exec", "box", "--", "true"), `the sandbox "box" is lost, with its files and checkpoints: its pod was deleted`)
	assert.Empty(t, n.kubectl("get", "pods", "--output=name"))
	l.run("delete", "--yes", "box")
	assert.Empty(t, n.kubectl("get", "secrets", "--output=name"))
}

func TestTheDriverAtTheBaselineLevel(t *testing.T) {
	n := newDriverNamespace(t, "baseline")
	l := n.newLaptop()
	assert.Regexp(t, `cannot keep a sandbox to the network "public": .*violates PodSecurity "baseline`, l.refusal("create", "box", "--driver=kubernetes"))
	l.run("doctor", "--test", "--driver=kubernetes")
	assert.Empty(t, n.kubectl("get", "pods,secrets", "--output=name"))

	assert.Contains(t, l.refusal("create", "box", "--driver=kubernetes", "--network=open", "--runtime-class=missing"), `RuntimeClass "missing" not found`)
	assert.Contains(t, l.refusal("create", "box", "--driver=kubernetes", "--network=open", "--image=127.0.0.1:1/none:1"), "127.0.0.1:1/none:1")
	feed(t, "apiVersion: node.k8s.io/v1\nkind: RuntimeClass\nhandler: runc\nmetadata: {name: "+n.name+"}", "kubectl", "create", "--filename=-")
	l.run("create", "box", "--driver=kubernetes", "--network=open", "--runtime-class="+n.name)
	assert.Equal(t, n.name, n.kubectl("get", "pods", "--output=jsonpath={.items[*].spec.runtimeClassName}"))
	assert.NotContains(t, l.sh("env; sudo cat /proc/mounts; sudo cat /proc/*/environ 2>&1 || true"), "KUBERNETES")

	// As when the kernel ends a container that has used up its memory.
	l.sh("echo kept >file")
	_, _ = l.try("exec", "box", "--", "sudo", "kill", "1")
	_, advice, _ := strings.Cut(l.awaitLoss("its container"), `A rollback to the checkpoint "`)
	tag, _, _ := strings.Cut(advice, `"`)
	l.run("rollback", "--yes", "box", tag)
	assert.Equal(t, "kept", l.sh("cat file"))
}

func TestTheDriverGivesANameToOneOfTwoMachines(t *testing.T) {
	n := newDriverNamespace(t, "baseline")
	laptops, outputs := []laptop{n.newLaptop(), n.newLaptop()}, make([]string, 2)
	var creating sync.WaitGroup
	for i, l := range laptops {
		creating.Go(func() { outputs[i], _ = l.try("create", "box", "--driver=kubernetes", "--network=open") })
	}
	creating.Wait()
	assert.Equal(t, 1, strings.Count(strings.Join(outputs, "\n"), `a sandbox named "box" exists`), outputs)
	assert.Len(t, strings.Fields(n.kubectl("get", "pods", "--output=name")), 1)
}

func TestTheDriverReportsAPodThatHasPassedItsDiskLimit(t *testing.T) {
	l := newDriverNamespace(t, "baseline").newLaptop("A13N_SANDBOX_KUBERNETES_DISK=64MiB")
	l.run("create", "box", "--driver=kubernetes", "--network=open")
	l.sh("fallocate --length 80M file")
	assert.Regexp(t, `is lost.*Evicted.*"workspace" exceeds the limit`, l.awaitLoss("its pod has ended"))
}

func TestTheDriversServerIsReplacedAndFindsItsSandbox(t *testing.T) {
	if serverImage == "" {
		t.Skip("runs in make test-kubernetes")
	}
	needCluster(t)
	const key = "e2b_0123456789abcdef"
	server, sandboxes := namespace{t, "a13n-server"}, namespace{t, "a13n-sandboxes"}
	logOnFailure(t, "kubectl", "--namespace", server.name, "logs", "deployment/a13n-server")
	directory := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(directory, "ours"), os.DirFS("../../image/kubernetes")))
	renamed := func(name, to string) string {
		split := strings.LastIndex(to, ":")
		return fmt.Sprintf("{name: %s, newName: %q, newTag: %q}", name, to[:split], to[split+1:])
	}
	// This cluster has no proxy for Services, so the API server goes by its node's address.
	write(t, filepath.Join(directory, "kustomization.yaml"), fmt.Sprintf(`
resources: [ours/server]
images: [%s, %s]
secretGenerator: [{name: a13n-server, namespace: a13n-server, literals: [keys=%s]}]
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: KUBERNETES_SERVICE_HOST, value: %q}}
      - {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: KUBERNETES_SERVICE_PORT, value: "6443"}}
`, renamed("a13n-sandbox", image), renamed("a13n-server", serverImage), key, nodeAddress), 0o600)
	run(t, "kubectl", "apply", "--validate=strict", "--warnings-as-errors", "--kustomize", directory)

	call := func(path string, flags ...string) string {
		var address string
		eventually(t, "the Service lists the server", func() bool {
			address, _ = try("", "kubectl", "--namespace", server.name, "get", "endpointslices", `--output=jsonpath={.items[*].endpoints[?(@.conditions.ready==true)].addresses[0]}`)
			_, err := try("", "curl", "--silent", "--fail", "--max-time", "5", "http://"+address+":3900/health")
			return strings.HasPrefix(address, "10.") && err == nil
		})
		return run(t, append([]string{"curl", "--silent", "--fail-with-body", "--header", "X-Api-Key: " + key, "http://" + address + ":3900" + path}, flags...)...)
	}
	sandboxes.kubectl("wait", "--for=create", "--timeout="+harness.Patience.String(), "serviceaccount/default")
	call("/sandboxes", "--json", `{"templateID": "base", "timeout": 3000, "metadata": {"task": "7"}}`)
	before := call("/v2/sandboxes")
	require.Contains(t, before, `"task":"7"`)
	server.kubectl("delete", "pods", "--all")
	assert.JSONEq(t, before, call("/v2/sandboxes"))
}
