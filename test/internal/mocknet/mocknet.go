//go:build linux

// Package mocknet fills a closed network namespace with name servers and web
// servers, which answer for every name.
package mocknet

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"
)

// The mocks answer on every address. Daemons are told that openRange may be reached.
const (
	openRange      = "10.1.0.0/16,fd00:1::/64"
	OriginAddress  = "10.1.0.1"
	OriginAddress6 = "fd00:1::1"
	ClosedAddress  = "10.2.0.1"
	Resolver       = "10.1.0.53"
	OtherResolver  = "10.1.0.54"
)

// RogueHost has a certificate that no daemon trusts.
const RogueHost = "rogue.test"

// Mocks are all that there is in the closed network.
type Mocks struct {
	// Directory has ca.pem, rogue.pem and resolv.conf.
	Directory string
	// Web and Servers, which go by port, may be added to before Furnish.
	Web     *http.ServeMux
	Servers map[string]func(net.Listener)

	mu    sync.Mutex
	heard []string // a line for each query and request
	moved []string // names that now resolve to ClosedAddress
}

// New returns Mocks that do not serve yet.
func New(directory string) (*Mocks, error) {
	m := &Mocks{Directory: directory, Web: http.NewServeMux()}
	trusted, trustedErr := m.newAuthority("ca.pem")
	rogue, rogueErr := m.newAuthority("rogue.pem")
	secure := &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hello.ServerName == RogueHost {
			return issue(hello.ServerName, rogue)
		}
		return issue(hello.ServerName, trusted)
	}}
	web := &http.Server{Handler: m, ErrorLog: log.New(io.Discard, "", 0)}
	m.Servers = map[string]func(net.Listener){
		":80":  func(l net.Listener) { _ = web.Serve(l) },
		":443": func(l net.Listener) { _ = web.Serve(tls.NewListener(l, secure)) },
	}
	m.route()
	return m, errors.Join(trustedErr, rogueErr, os.Chmod(directory, 0o755),
		os.WriteFile(m.Path("resolv.conf"), []byte("nameserver "+Resolver+"\n"), 0o644))
}

// Path returns that of a file in the Directory.
func (m *Mocks) Path(name string) string { return filepath.Join(m.Directory, name) }

func (m *Mocks) newAuthority(file string) (*tls.Certificate, error) {
	authority, err := issue(file, nil)
	if err != nil {
		return nil, err
	}
	return authority, os.WriteFile(m.Path(file), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Leaf.Raw}), 0o644)
}

// issue returns a server's certificate, or with no issuer an authority's.
func issue(name string, issuer *tls.Certificate) (*tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour), BasicConstraintsValid: true}
	template.Subject.CommonName = name
	if issuer == nil {
		template.IsCA, template.KeyUsage = true, x509.KeyUsageCertSign
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	} else {
		template.DNSNames = []string{name}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		return nil, err
	}
	leaf, err := x509.ParseCertificate(signed)
	return &tls.Certificate{Certificate: [][]byte{signed}, PrivateKey: key, Leaf: leaf}, err
}

// Enter makes this process's network, which must be a new one, the mocks'.
func (m *Mocks) Enter() error {
	return errors.Join(m.Furnish(), unix.Mount(m.Path("resolv.conf"), "/etc/resolv.conf", "", unix.MS_BIND, ""))
}

// Furnish gives this thread's network namespace its addresses, and serves there until the process ends.
func (m *Mocks) Furnish() error {
	if err := os.WriteFile("/proc/sys/net/ipv6/conf/lo/disable_ipv6", []byte("0"), 0); err != nil {
		return err
	}
	for _, command := range []string{"link set lo up", "address add 10.0.0.1/8 dev lo", "address add " + OriginAddress6 + " dev lo nodad"} {
		if printed, err := exec.Command("ip", strings.Fields(command)...).CombinedOutput(); err != nil {
			return fmt.Errorf("ip %s: %w: %s", command, err, printed)
		}
	}
	for _, address := range []string{Resolver, OtherResolver} {
		socket, err := net.ListenPacket("udp", address+":53")
		if err != nil {
			return err
		}
		go m.serveDNS(socket)
	}
	for port, serve := range m.Servers {
		listener, err := net.Listen("tcp", port)
		if err != nil {
			return err
		}
		go serve(listener)
	}
	return nil
}

// Settings are the variables with which a daemon may reach the mocks, and trusts them.
func (m *Mocks) Settings() []string {
	return []string{"A13N_ENVD_EGRESS_PRIVATE_RANGES=" + openRange, "SSL_CERT_FILE=" + m.Path("ca.pem")}
}

// Hear notes an event for HeardOf.
func (m *Mocks) Hear(words ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.heard = append(m.heard, strings.Join(words, " "))
}

// HeardOf returns the queries and requests that hold text.
func (m *Mocks) HeardOf(text string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.heard), func(line string) bool { return !strings.Contains(line, text) })
}

// Move makes a name resolve to ClosedAddress from now on.
func (m *Mocks) Move(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.moved = append(m.moved, name+".")
}

func (m *Mocks) addressOf(name string) [4]byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.Contains(m.moved, name) {
		return [4]byte(net.ParseIP(ClosedAddress).To4())
	}
	return [4]byte(net.ParseIP(OriginAddress).To4())
}

func (m *Mocks) serveDNS(socket net.PacketConn) {
	buffer := make([]byte, 1500)
	for {
		n, asker, err := socket.ReadFrom(buffer)
		if err != nil {
			return
		}
		var message dnsmessage.Message
		if message.Unpack(buffer[:n]) != nil || len(message.Questions) != 1 {
			continue
		}
		question := message.Questions[0]
		m.Hear("DNS", question.Name.String())
		message.Response, message.RecursionAvailable, message.Additionals = true, true, nil
		if question.Type == dnsmessage.TypeA {
			message.Answers = []dnsmessage.Resource{{
				Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
				Body:   &dnsmessage.AResource{A: m.addressOf(question.Name.String())},
			}}
		}
		if answer, err := message.Pack(); err == nil {
			_, _ = socket.WriteTo(answer, asker)
		}
	}
}

func (m *Mocks) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	credentials := r.Header.Get("Authorization")
	if user, password, ok := r.BasicAuth(); ok {
		credentials = user + ":" + password
	}
	m.Hear(r.Host+r.URL.Path, credentials)
	m.Web.ServeHTTP(w, r)
}

func (m *Mocks) route() {
	m.Web.HandleFunc("/hello/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	m.Web.HandleFunc("/echo/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Echo", r.Header.Get("Authorization"))
		fmt.Fprintln(w, r.Header.Get("Authorization"))
	})
	m.Web.HandleFunc("/sum", func(w http.ResponseWriter, r *http.Request) {
		sum := sha256.New()
		_, _ = io.Copy(sum, r.Body) // a short one has another sum
		fmt.Fprintf(w, "%x  -\n", sum.Sum(nil))
	})
}
