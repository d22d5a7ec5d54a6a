//go:build linux

package deploy

import (
	"net"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// noIPv6 is a seccomp profile that fails socket(AF_INET6) with EAFNOSUPPORT, as a kernel without IPv6 does.
const noIPv6 = `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [
	{"names": ["socket"], "action": "SCMP_ACT_ERRNO", "errnoRet": 97, "args": [{"index": 0, "value": 10, "op": "SCMP_CMP_EQ"}]}]}`

func TestAPodListensOnBothFamilies(t *testing.T) {
	p := newDockerPod(t)
	p.deploy(renderHTTP(t, harness.NewCertificate(t), newName()), "baseline")
	p.requireListening("127.0.0.2", "::1")
}

func TestAPodStartsOnANodeWithoutIPv6(t *testing.T) {
	p := newDockerPod(t)
	p.seccomp = filepath.Join(p.directory, "seccomp.json")
	write(t, p.seccomp, noIPv6, 0o600)
	p.deploy(renderHTTP(t, harness.NewCertificate(t), newName()), "baseline")
	p.requireListening("127.0.0.2")
}

func (p *dockerPod) requireListening(addresses ...string) {
	for _, port := range p.pod.Containers[0].Ports {
		for _, address := range addresses {
			require.NoError(p.t, p.enter(func() error {
				conn, err := net.Dial("tcp", net.JoinHostPort(address, port.Number))
				if err != nil {
					return err
				}
				return conn.Close()
			}), port.Name)
		}
	}
}
