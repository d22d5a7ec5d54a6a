//go:build linux

package sandboxes

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// Nothing connects to these proxies: the sandboxes have no network.
func TestTheEnginesProxyComesWithoutItsPassword(t *testing.T) {
	u := newUser(t)
	password := rand.Text()
	guarded, plain := "http://me:"+password+"@127.0.0.1:3128", "http://127.0.0.1:8080"
	if engineProgram == "podman" {
		u = u.with("HTTPS_PROXY="+guarded, "https_proxy="+guarded, "http_proxy="+plain)
	} else {
		u.write("docker/config.json", fmt.Sprintf(`{"proxies": {"default": {"httpsProxy": %q, "httpProxy": %q}}}`, guarded, plain))
		u = u.with("DOCKER_CONFIG=" + filepath.Join(u.dir, "docker"))
	}
	name, twin := u.create(), u.name("twin-")
	u.run("checkpoint", name)
	u.run("rollback", "--yes", name, "1")
	u.run("fork", name, twin)

	for _, name := range []string{name, twin} {
		require.Equal(t, "http://127.0.0.1:3128 http://127.0.0.1:3128 "+plain+"\n", u.sh(name, "echo $HTTPS_PROXY $https_proxy $http_proxy"))
		require.NotContains(t, u.engine("inspect", u.container(name)), password)
		image := u.engine("images", "--quiet", "--filter=reference=a13n-sandbox-checkpoint/"+u.listed(name).ID)
		require.NotContains(t, u.engine("inspect", image), password)
	}
}
