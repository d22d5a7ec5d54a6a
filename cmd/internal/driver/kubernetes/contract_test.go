//go:build linux

package kubernetes

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/driver/drivertest"
	"a13n-sandbox/cmd/internal/kubeapi"
	"a13n-sandbox/cmd/internal/launch"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
	"a13n-sandbox/image/imagetest"
)

const namespaceVariable = "A13N_SANDBOX_KUBERNETES_NAMESPACE"

func open() sandbox.Driver {
	return New(userconfig.Config{KubernetesNamespace: os.Getenv(namespaceVariable), KubernetesImage: os.Getenv("SANDBOX_TEST_IMAGE")})
}

func TestMain(m *testing.M) { drivertest.Main(m, open) }

// useNamespace makes one on the test cluster, on whose node the test runs.
func useNamespace(t *testing.T) *kubeapi.Client {
	if os.Getenv("SANDBOX_TEST_NODE_ADDRESS") == "" {
		t.Skip("runs in make test-kubernetes, on the cluster")
	}
	namespace := "contract-" + sandbox.RandomWord()
	for _, args := range [][]string{{"create", "namespace", namespace}, {"wait", "--namespace", namespace, "--for=create", "--timeout=3m", "serviceaccount/default"}} {
		said, err := exec.Command("kubectl", args...).CombinedOutput()
		require.NoError(t, err, "%s", said)
	}
	t.Setenv(namespaceVariable, namespace)
	target, err := kubeapi.Find("", namespace)
	require.NoError(t, err)
	api, err := target.Open()
	require.NoError(t, err)
	return api
}

// daemons are those on the node, less those that the kubelet's logs show to be another namespace's.
func daemons(t *testing.T) (running []string) {
	processes, err := filepath.Glob("/proc/[0-9]*")
	require.NoError(t, err)
	for _, process := range processes {
		line, _ := os.ReadFile(process + "/cmdline") // it may have ended
		if argv := strings.Split(string(line), "\x00"); len(argv) < 2 || !strings.HasPrefix(argv[0], volumePrefix) || argv[1] != launch.EnterCommand {
			continue
		}
		cgroups, err := os.ReadFile(process + "/cgroup")
		uid := regexp.MustCompile(`/pod([0-9a-f-]{36})/`).FindSubmatch(cgroups)
		if err != nil || uid == nil {
			continue
		}
		logs, _ := filepath.Glob("/var/log/pods/*_" + string(uid[1]))
		if len(logs) == 0 || strings.HasPrefix(filepath.Base(logs[0]), os.Getenv(namespaceVariable)+"_") {
			running = append(running, process)
		}
	}
	return running
}

func TestTheContract(t *testing.T) {
	api, registry := useNamespace(t), imagetest.Registry(t)
	drivertest.Run(t, drivertest.Subject{
		Open: open, Depth: drivertest.NoKills, SavesOnlyWorkspace: true, SurveysImage: true, Running: daemons,
		Stored: func(t *testing.T) (names []string) {
			pods, err := api.Pods().List(t.Context(), "")
			require.NoError(t, err)
			secrets, err := api.Secrets().List(t.Context(), "")
			require.NoError(t, err)
			for _, each := range pods {
				names = append(names, "pod/"+each.Name)
			}
			for _, each := range secrets {
				names = append(names, "secret/"+each.Name)
			}
			return names
		},
		Publish: func(t *testing.T, reference string) string {
			name := registry + "/image:" + sandbox.RandomWord()
			directory, isLayout := strings.CutPrefix(reference, "oci:")
			if !isLayout {
				return imagetest.Push(t, name, imagetest.DebianImage(t))
			}
			index, err := layout.ImageIndexFromPath(directory)
			require.NoError(t, err)
			listed, err := index.IndexManifest()
			require.NoError(t, err)
			image, err := index.Image(listed.Manifests[0].Digest)
			require.NoError(t, err)
			return imagetest.Push(t, name, image)
		},
	})
}
