package apiserver

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// listening says where the server is reached.
type listening struct {
	address, domain         string
	certificate, privateKey string
	isPrivate               bool
}

// listen also returns the server's URL, and settles the domain.
func (l *listening) listen() (_ net.Listener, url string, _ error) {
	address, err := net.ResolveTCPAddr("tcp", l.address)
	if err != nil {
		return nil, "", fmt.Errorf("--listen takes ADDRESS:PORT: %w", err)
	}
	var secure *tls.Config
	switch {
	case (l.certificate == "") != (l.privateKey == ""):
		return nil, "", errors.New("--tls-cert and --tls-key go together")
	case l.certificate != "":
		pair, err := tls.LoadX509KeyPair(l.certificate, l.privateKey)
		if err != nil {
			return nil, "", fmt.Errorf("--tls-cert and --tls-key: %w", err)
		}
		secure = &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"http/1.1"}}
	case !address.IP.IsLoopback() && !l.isPrivate:
		return nil, "", fmt.Errorf("on %s others could read the keys: add --tls-cert and --tls-key, or --private-link if nobody else is on that network", l.address)
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, "", err
	}
	address = listener.Addr().(*net.TCPAddr)
	host, port := address.IP.String(), strconv.Itoa(address.Port)
	if address.IP.IsUnspecified() {
		host = "localhost"
	}
	l.domain = strings.ToLower(cmp.Or(l.domain, "localhost:"+port))
	url = "://" + net.JoinHostPort(host, port)
	if secure != nil {
		return tls.NewListener(listener, secure), "https" + url, nil
	}
	return listener, "http" + url, nil
}
