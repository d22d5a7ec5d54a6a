//go:build linux

package deploy

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// A dockerPod is a site that runs a pod's containers under Docker, as the manifests configure them.
type dockerPod struct {
	network
	manifests
	// directory holds the volumes, by name.
	directory string
	name      string
	// seccomp, if set, is a profile in place of the runtime's.
	seccomp string
}

func newDockerPod(t *testing.T) *dockerPod {
	needDocker(t)
	return &dockerPod{network: newNetwork(t), directory: t.TempDir(), name: newName()}
}

// newVolume is as a new disk: root's, open to read, and not quite empty.
func newVolume(t *testing.T, parent, name string) string {
	path := filepath.Join(parent, name)
	require.NoError(t, os.MkdirAll(filepath.Join(path, "lost+found"), 0o700))
	require.NoError(t, os.Chmod(path, 0o755))
	return path
}

func (p *dockerPod) deploy(text, _ string) {
	p.manifests = parse(p.t, text)
	newVolume(p.t, p.directory, "state")
	newVolume(p.t, p.directory, "workspace")
	for _, volume := range p.pod.Volumes {
		for _, source := range volume.Projected.Sources {
			for _, object := range source {
				for key, value := range p.data[object.Name] {
					write(p.t, filepath.Join(p.directory, volume.Name, key), value, cmp.Or(volume.Projected.DefaultMode, 0o644))
				}
			}
		}
	}
	for _, alias := range p.pod.HostAliases {
		feed(p.t, alias.IP+" "+strings.Join(alias.Hostnames, " ")+"\n", "docker", "exec", "--interactive", p.container, "tee", "--append", "/etc/hosts")
	}
	p.t.Cleanup(func() { run(p.t, "docker", "rm", "--force", p.name) })
	logOnFailure(p.t, "docker", "logs", p.name)
	p.start()
}

func (p *dockerPod) start() {
	for _, c := range p.pod.InitContainers {
		run(p.t, p.dockerRun(c, "--rm")...)
	}
	c := p.pod.Containers[0]
	run(p.t, p.dockerRun(c, "--detach", "--name="+p.name)...)
	for _, probe := range []probe{c.Startup, c.Readiness, c.Liveness} {
		kubelet := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return p.dial(ctx, c.port(probe.Get.Port))
		}}}
		harness.Until(p.t, "the probe succeeds", func() bool {
			response, err := kubelet.Get("http://pod" + probe.Get.Path)
			return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
		})
	}
}

func (p *dockerPod) replacePod() {
	run(p.t, "docker", "stop", "--time=120", p.name)
	require.Equal(p.t, "0", run(p.t, "docker", "wait", p.name))
	run(p.t, "docker", "rm", p.name)
	p.start()
}

func (p *dockerPod) dialService(ctx context.Context) (net.Conn, error) {
	return p.dial(ctx, p.pod.Containers[0].port(p.servicePort))
}

// dockerRun returns the command that runs c.
func (p *dockerPod) dockerRun(c container, flags ...string) []string {
	add := func(flag string, values ...string) {
		for _, value := range values {
			flags = append(flags, "--"+flag+"="+value)
		}
	}
	add("network", p.mode())
	add("user", p.pod.SecurityContext.RunAsUser+":"+p.pod.SecurityContext.RunAsGroup)
	add("memory", strings.TrimSuffix(c.Resources.Limits.Memory, "i"))
	add("cap-drop", c.SecurityContext.Capabilities.Drop...)
	add("cap-add", c.SecurityContext.Capabilities.Add...)
	if !c.SecurityContext.Escalation {
		add("security-opt", "no-new-privileges")
	}
	if c.SecurityContext.AppArmor.Type == "Unconfined" {
		add("security-opt", "apparmor=unconfined")
	}
	if p.pod.SecurityContext.Seccomp.Type != "RuntimeDefault" {
		add("security-opt", "seccomp=unconfined")
	} else if p.seccomp != "" {
		add("security-opt", "seccomp="+p.seccomp)
	}
	for _, mount := range c.Mounts {
		source := filepath.Join(p.directory, mount.Name)
		require.DirExists(p.t, source)
		add("volume", filepath.Join(source, mount.SubPath)+":"+mount.Path+map[bool]string{true: ":ro"}[mount.ReadOnly])
	}

	var references []string
	for _, variable := range c.Env {
		from := variable.From
		value := cmp.Or(variable.Value, p.data[from.ConfigMap.Name][from.ConfigMap.Key], map[string]string{"metadata.name": "a13n-envd-0"}[from.Field.Path])
		add("env", variable.Name+"="+value)
		references = append(references, "$("+variable.Name+")", value)
	}
	argv := slices.Concat(c.Command, c.Args)
	for i, word := range argv {
		argv[i] = strings.NewReplacer(references...).Replace(word)
	}
	if len(c.Command) > 0 {
		add("entrypoint", "")
	}
	return slices.Concat([]string{"docker", "run"}, flags, []string{c.Image}, argv)
}
