//go:build linux

package egress

import (
	"crypto/ed25519"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"

	"golang.org/x/crypto/ssh"

	"a13n-sandbox/test/internal/mocknet"
)

// The hosts of the usual policy.
const (
	plainHost  = "plain.test" // allowed
	boundHost  = "bound.test" // allowed, and bound to the secret TOK
	ruledHost  = "ruled.test" // allowed by request rules, where a test says so
	deniedHost = "no.test"
)

// mocks add what only these tests need.
type mocks struct {
	*mocknet.Mocks
	secret string
	ssh    *ssh.ServerConfig
	// nextEvent lets the event stream go on.
	nextEvent chan struct{}
}

func newMocks(directory string) (*mocks, error) {
	common, err := mocknet.New(directory)
	if err != nil {
		return nil, err
	}
	m := &mocks{Mocks: common, secret: rand.Text(), ssh: &ssh.ServerConfig{NoClientAuth: true}, nextEvent: make(chan struct{})}
	hostKey, err := ssh.NewSignerFromKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	if err != nil {
		return nil, err
	}
	m.ssh.AddHostKey(hostKey)
	m.Servers[":22"] = m.serveSSH
	m.route()
	return m, m.stock()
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

func (m *mocks) route() {
	m.Web.HandleFunc("/hold/", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "held")
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
		m.Hear("cut", r.URL.Path)
	})
	m.Web.HandleFunc("/next", func(http.ResponseWriter, *http.Request) { m.nextEvent <- struct{}{} })
	m.Web.HandleFunc("/events", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		for i := range 10 {
			fmt.Fprintf(w, "data: %d\n\n", i)
			_ = http.NewResponseController(w).Flush()
			<-m.nextEvent
		}
	})
}
