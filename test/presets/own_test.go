//go:build linux

package presets

import (
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

func TestAPresetIsBuiltOnceAsRootAndAgainWhenItChanges(t *testing.T) {
	t.Parallel()
	u, claim := newUser(t), own(t)
	text := func(word string) string {
		return fmt.Sprintf("\ufeffscript = '''\r\necho %s $(id -un) | tee /etc/word\r\n'''\r\n", word)
	}
	first, second := mark(), mark()
	path := save(t, `my "own" preset.toml`, text(first))

	s := u.create(path, noNetwork)
	claim(s.progress)
	require.Contains(t, s.progress, first+" root")
	require.Equal(t, first+" root\n", s.sh("cat /etc/word"))

	require.NotContains(t, u.create(save(t, "copy.toml", text(first)), noNetwork).progress, "Building")

	require.NoError(t, os.WriteFile(path, []byte(text(second)), 0o600))
	_, progress := u.run("reset", "--yes", s.name)
	claim(progress)
	require.Equal(t, second+" root\n", s.sh("cat /etc/word"))
}

func TestValuesStayText(t *testing.T) {
	t.Parallel()
	u, claim := newUser(t), own(t)
	const odd = ` a  "b" 'c' $HOME ${USER} $(id) ` + "`id`" + ` #é <<END \n \`
	path := save(t, "odd.toml", fmt.Sprintf(`
path = [%q]
script = 'printf %%s "$ODD" >/etc/odd # %s'
env.ODD = %q`, "/"+odd, mark(), odd))

	s := u.create(path, emptyPolicy)
	claim(s.progress)
	require.Equal(t, odd, s.sh("cat /etc/odd"))
	require.Equal(t, odd, s.sh(`printf %s "$ODD"`))
	for _, shell := range []string{"bash -c", "bash -lc"} {
		require.Equal(t, "/"+odd, s.sh(shell+` 'printf %s "${PATH##*:}"'`))
	}
}

func TestABuildUsesTheMachinesProxyAndAuthoritiesAndKeepsNeither(t *testing.T) {
	t.Parallel()
	password := mark()
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Proxy-Authorization") == "Basic "+base64.StdEncoding.EncodeToString([]byte("me:"+password)) {
			fmt.Fprintln(w, "by proxy")
		}
	}))
	defer proxy.Close()

	certificate := harness.NewCertificate(t)
	pair, err := tls.X509KeyPair([]byte(certificate.PEM), []byte(certificate.KeyPEM))
	require.NoError(t, err)
	mirror := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "by TLS") }))
	mirror.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	mirror.StartTLS()
	defer mirror.Close()

	u, claim := newUser(t,
		"http_proxy=http://me:"+password+"@"+proxy.Listener.Addr().String(), "https_proxy=", "HTTPS_PROXY=", "no_proxy=", "NO_PROXY=",
		"SSL_CERT_FILE="+save(t, "both.pem", certificate.KeyPEM+certificate.PEM),
	), own(t)
	s := u.create(save(t, "fetch.toml", fmt.Sprintf("script = 'curl -fsS %s %s >/etc/fetched'", proxy.URL, mirror.URL)), noNetwork)
	image := claim(s.progress)
	require.Equal(t, "by proxy\nby TLS\n", s.sh("cat /etc/fetched"))

	secondLine := func(pem string) string { return strings.Split(pem, "\n")[1] }
	require.Empty(t, s.sh(fmt.Sprintf("! env | grep -i -e proxy -e ssl_cert; sudo grep -rlF -e %s /etc /tmp /usr/local/share /var/tmp || test $? = 1",
		secondLine(certificate.PEM))))
	layers := docker(t, "save", image)
	require.True(t, strings.Contains(layers, "by proxy\nby TLS\n"), "the layers cannot be searched")
	require.False(t, strings.Contains(layers, password), "the proxy's password is in the image")
	require.False(t, strings.Contains(layers, secondLine(certificate.KeyPEM)), "the key is in the image")
}

func TestAFailedBuildSaysWhyAndMakesNoSandbox(t *testing.T) {
	t.Parallel()
	u, name := newUser(t), "preset-"+mark()
	_, stderr, err := u.try("create", name, "--preset", save(t, "bad.toml", `script = "cat /absent | sort\necho went on"`))
	require.Error(t, err)
	require.Contains(t, stderr, "/absent: No such file")
	require.Contains(t, stderr, `bad.toml" did not build`)
	require.NotContains(t, stderr, "went on")
	listed, _ := u.run("list")
	require.NotContains(t, listed, name)
}

func TestAMissingBaseSaysHowToGetIt(t *testing.T) {
	t.Parallel()
	_, stderr, err := newUser(t, "A13N_SANDBOX_IMAGE=absent:1").try("create", "preset-"+mark())
	require.Error(t, err)
	require.Contains(t, stderr, "docker has no image \"absent:1\": build it with `make image-sandbox`")
}
