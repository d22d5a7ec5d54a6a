//go:build linux

package egress

import (
	"crypto/ecdsa"
	"crypto/ed25519"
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
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/net/dns/dnsmessage"
)

// The mocks answer on every address. Daemons are told that openRange may be reached.
const (
	openRange      = "10.1.0.0/16,fd00:1::/64"
	originAddress  = "10.1.0.1"
	originAddress6 = "fd00:1::1"
	closedAddress  = "10.2.0.1"
	resolver       = "10.1.0.53"
	otherResolver  = "10.1.0.54"
)

// The hosts of the usual policy.
const (
	plainHost  = "plain.test" // allowed
	boundHost  = "bound.test" // allowed, and bound to the secret TOK
	deniedHost = "no.test"
	// rogueHost has a certificate that no daemon trusts.
	rogueHost = "rogue.test"
)

// mocks are all that there is in the closed network.
type mocks struct {
	directory string
	secret    string
	web       *http.ServeMux
	tls       *tls.Config
	ssh       *ssh.ServerConfig
	// nextEvent lets the event stream go on.
	nextEvent chan struct{}

	mu    sync.Mutex
	heard []string // a line for each query and request
	moved []string // names that now resolve to closedAddress
}

func newMocks(directory string) (*mocks, error) {
	m := &mocks{directory: directory, secret: rand.Text(), web: http.NewServeMux(), nextEvent: make(chan struct{})}
	trusted, trustedErr := m.newAuthority("ca.pem")
	rogue, rogueErr := m.newAuthority("rogue.pem")
	m.tls = &tls.Config{NextProtos: []string{"h2", "http/1.1"}, GetCertificate: func(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
		if hello.ServerName == rogueHost {
			return issue(hello.ServerName, rogue)
		}
		return issue(hello.ServerName, trusted)
	}}
	m.ssh = &ssh.ServerConfig{NoClientAuth: true}
	hostKey, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	if err != nil {
		return nil, err
	}
	m.ssh.AddHostKey(hostKey)
	m.route()
	return m, errors.Join(trustedErr, rogueErr, m.stock(), os.Chmod(directory, 0o755),
		os.WriteFile(m.path("resolv.conf"), []byte("nameserver "+resolver+"\n"), 0o644))
}

func (m *mocks) path(name string) string { return filepath.Join(m.directory, name) }

func (m *mocks) newAuthority(file string) (*tls.Certificate, error) {
	authority, err := issue(file, nil)
	if err != nil {
		return nil, err
	}
	return authority, os.WriteFile(m.path(file), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Leaf.Raw}), 0o644)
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

// furnish gives this thread's network namespace its addresses, and serves there until the process ends.
func (m *mocks) furnish() error {
	if err := os.WriteFile("/proc/sys/net/ipv6/conf/lo/disable_ipv6", []byte("0"), 0); err != nil {
		return err
	}
	for _, command := range []string{"link set lo up", "address add 10.0.0.1/8 dev lo", "address add " + originAddress6 + " dev lo nodad"} {
		if _, err := output(strings.Fields("ip " + command)...); err != nil {
			return err
		}
	}
	for _, address := range []string{resolver, otherResolver} {
		socket, err := net.ListenPacket("udp", address+":53")
		if err != nil {
			return err
		}
		go m.serveDNS(socket)
	}
	web := &http.Server{Handler: m, ErrorLog: log.New(io.Discard, "", 0)}
	for port, serve := range map[string]func(net.Listener){
		":22":  m.serveSSH,
		":80":  func(l net.Listener) { _ = web.Serve(l) },
		":443": func(l net.Listener) { _ = web.Serve(tls.NewListener(l, m.tls)) },
	} {
		listener, err := net.Listen("tcp", port)
		if err != nil {
			return err
		}
		go serve(listener)
	}
	return nil
}

func (m *mocks) hear(words ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.heard = append(m.heard, strings.Join(words, " "))
}

// heardOf returns the queries and requests that hold text.
func (m *mocks) heardOf(text string) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(m.heard), func(line string) bool { return !strings.Contains(line, text) })
}

// move makes a name resolve to closedAddress from now on.
func (m *mocks) move(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.moved = append(m.moved, name+".")
}

func (m *mocks) addressOf(name string) [4]byte {
	m.mu.Lock()
	defer m.mu.Unlock()
	if slices.Contains(m.moved, name) {
		return [4]byte(net.ParseIP(closedAddress).To4())
	}
	return [4]byte(net.ParseIP(originAddress).To4())
}

func (m *mocks) serveDNS(socket net.PacketConn) {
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
		m.hear("DNS", question.Name.String())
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

// serveSSH answers any command with hello.
func (m *mocks) serveSSH(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			_, channels, requests, err := ssh.NewServerConn(conn, m.ssh)
			if err != nil {
				return
			}
			go ssh.DiscardRequests(requests)
			for opening := range channels {
				if channel, requests, err := opening.Accept(); err == nil {
					greet(channel, requests)
				}
			}
		}()
	}
}

func greet(channel ssh.Channel, requests <-chan *ssh.Request) {
	for request := range requests {
		if _ = request.Reply(true, nil); request.Type == "exec" {
			_, _ = io.WriteString(channel, "hello\n")
			_, _ = channel.SendRequest("exit-status", false, make([]byte, 4))
			channel.Close()
		}
	}
}

func (m *mocks) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	credentials := r.Header.Get("Authorization")
	if user, password, ok := r.BasicAuth(); ok {
		credentials = user + ":" + password
	}
	m.hear(r.Host+r.URL.Path, credentials)
	m.web.ServeHTTP(w, r)
}

func (m *mocks) route() {
	m.web.HandleFunc("/hello/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "hello") })
	m.web.HandleFunc("/echo/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Echo", r.Header.Get("Authorization"))
		fmt.Fprintln(w, r.Header.Get("Authorization"))
	})
	m.web.HandleFunc("/sum", func(w http.ResponseWriter, r *http.Request) {
		sum := sha256.New()
		_, _ = io.Copy(sum, r.Body) // a short one has another sum
		fmt.Fprintf(w, "%x  -\n", sum.Sum(nil))
	})
	m.web.HandleFunc("/hold/", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "held")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		m.hear("cut", r.URL.Path)
	})
	m.web.HandleFunc("/next", func(http.ResponseWriter, *http.Request) { m.nextEvent <- struct{}{} })
	m.web.HandleFunc("/events", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for i := range 10 {
			fmt.Fprintf(w, "data: %d\n\n", i)
			_ = http.NewResponseController(w).Flush()
			<-m.nextEvent
		}
	})
}
