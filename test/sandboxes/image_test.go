//go:build linux

package sandboxes

import (
	"cmp"
	"crypto/rand"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

func TestAnImageHasNoSayInWhereASecretGoes(t *testing.T) {
	mock, u := newAPI(newUser(t))
	impostor := harness.NewCertificate(t, apiHost)
	u.write("roots.pem", mock.certificate.PEM)
	u.write("impostor.pem", impostor.PEM)
	image := u.derive("COPY impostor.pem /etc/ssl/certs/ca-certificates.crt\nENV HTTPS_PROXY=http://127.0.0.1:9 A13N_ENVD_EGRESS_MODE=inherit")
	u = u.with("ANTHROPIC_API_KEY="+mock.key, "SSL_CERT_FILE="+filepath.Join(u.dir, "roots.pem"))
	name := u.name("image-")
	require.Contains(t, u.run("create", name, "--image", image, "--secret", "ANTHROPIC_API_KEY:"+apiHost), "account: root\n")
	mock.serveIn(u, name, mock.certificate)
	require.Equal(t, "real key: true", u.sh(name, "unset HTTPS_PROXY; "+callAPI))
	require.Empty(t, u.sh(name, "touch /.a13n-*/a13n-envd 2>/dev/null && exit 1; ls /.a13n-*/state"))
}

// derive returns the reference of the image under test with more instructions, which can copy the user's files.
func (u user) derive(instructions string) string {
	u.t.Helper()
	tag := "a13n-sandbox-test:" + strings.ToLower(rand.Text()[:10])
	u.write("Dockerfile", "FROM "+harness.ImageName()+"\nLABEL test="+tag+"\n"+instructions+"\n")
	u.engine("build", "--quiet", "--network=none", "--tag="+tag, u.dir)
	u.t.Cleanup(func() { u.engine("rmi", tag) })
	return "docker-daemon:" + tag
}

func TestAPresetNeedsNoImageFromAClone(t *testing.T) {
	needAllOfTheDrivers(t)
	u := newUser(t)
	debian := cmp.Or(os.Getenv("BASE_IMAGE"), "debian:bookworm-slim")
	if u.program(engineProgram, "image", "inspect", debian).Run() != nil {
		t.Skipf("%s lacks %s", engineProgram, debian)
	}
	u = u.with("A13N_SANDBOX_IMAGE=", "A13N_SANDBOX_BASE_IMAGE=docker-daemon:"+debian).
		throughEngine(`case "$*" in *a13n-sandbox:local*) echo no such image >&2; exit 1 ;; esac`)
	require.Equal(t, "sandbox\nroot\n", u.sh(u.create(), "test ! -e /usr/local/bin/a13n-envd; id -un; sudo id -un; git init --quiet"))
}
