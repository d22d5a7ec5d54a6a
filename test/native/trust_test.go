//go:build linux

package native

import (
	"crypto/tls"
	"fmt"
	"net"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

func TestAptAndJavaTrustAnInterceptedHost(t *testing.T) {
	t.Parallel()
	u := users.New(t, users.Range)
	needPrograms(t, "java")
	certificate := harness.NewCertificate(t, users.MachineName)
	pair, err := tls.X509KeyPair([]byte(certificate.PEM), []byte(certificate.KeyPEM))
	require.NoError(t, err)
	server := httptest.NewUnstartedServer(mirrorOf(t, debianPackage{name: "greeter", version: "1"}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	server.StartTLS()
	defer server.Close()
	mirror := fmt.Sprintf("%s:%d", users.MachineName, server.Listener.Addr().(*net.TCPAddr).Port)
	u.Env = append(u.Env, "A13N_ENVD_EGRESS_PRIVATE_RANGES=127.0.0.1", "KEY=the-real-value", "SSL_CERT_FILE="+u.WriteFile("roots.pem", certificate.PEM, 0o644))

	u.Run("create", "debian", "--image", imagetest.Debian(t), "--secret", "KEY:"+mirror)
	u.Sh("debian", `rm -f /etc/apt/sources.list.d/* /etc/apt/apt.conf.d/*proxy*; echo 'deb [trusted=yes] https://`+mirror+` ./' >/etc/apt/sources.list
		apt-get update; apt-get install --yes greeter`)

	u.Run("create", "host", "--image", "host", "--secret", "KEY:"+mirror)
	require.Contains(t, u.Sh("host", `echo 'class A { public static void main(String[] url) throws Exception {
			new java.net.URL(url[0]).openStream().transferTo(System.out); } }' >A.java
		java -XX:TieredStopAtLevel=1 A.java https://`+mirror+`/Packages`), "Package: greeter")
}
