package connect

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"a13n-sandbox/daemon/carrier/websocket/outbound"
)

// parseBase returns a Host's URL in the one spelling under which it is saved.
func parseBase(text string) (*url.URL, error) {
	base, err := outbound.ParseURL(text, "http", "https")
	if err != nil {
		return nil, fmt.Errorf("the Host's address %w", err)
	}
	if base.Scheme == "http" && !outbound.IsLoopback(base) {
		return nil, errors.New("the Host's address must start with https://, since plain HTTP would expose the credential; " +
			"only localhost may go without, which a container reaches with `--network host`")
	}
	base.Host = strings.TrimSuffix(strings.TrimSuffix(strings.ToLower(base.Host), ":"+defaultPort(base)), ":")
	if !strings.HasSuffix(base.EscapedPath(), "/") {
		base.Path, base.RawPath = base.Path+"/", base.EscapedPath()+"/"
	}
	return base, nil
}

func defaultLabel(base *url.URL) string { return "host-" + digest(base.String())[:16] }

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:])
}

// An origin is what two URLs must share to be the same Host's. It treats ws as http, and wss as https.
type origin struct {
	secure     bool
	name, port string
}

func originOf(u *url.URL) origin {
	return origin{isSecure(u), strings.ToLower(u.Hostname()), cmp.Or(u.Port(), defaultPort(u))}
}

func isSecure(u *url.URL) bool { return u.Scheme == "https" || u.Scheme == "wss" }

func defaultPort(u *url.URL) string {
	if isSecure(u) {
		return "443"
	}
	return "80"
}

// socketURL resolves the address to which the credential will be sent.
func socketURL(base *url.URL, reference string) (string, error) {
	resolved, err := base.Parse(reference)
	if err != nil || reference == "" || strings.Contains(reference, "#") {
		return "", errors.New("its websocket_url is not a URL without a fragment")
	}
	resolved.Scheme = strings.Replace(resolved.Scheme, "http", "ws", 1)
	socket, err := outbound.ParseURL(resolved.String(), "ws", "wss")
	if err != nil {
		return "", fmt.Errorf("its websocket_url %w", err)
	}
	if originOf(socket) != originOf(base) {
		return "", fmt.Errorf("its websocket_url points to another origin, %s://%s, which gets no credential: connect by the URL that the Host calls its own",
			socket.Scheme, outbound.Printable(socket.Host))
	}
	return socket.String(), nil
}

// approvalURL returns "" unless reference leads to a page of the Host's own.
func approvalURL(base *url.URL, reference string) string {
	page, err := base.Parse(reference)
	if err != nil || reference == "" || page.User != nil || page.Scheme != base.Scheme || originOf(page) != originOf(base) {
		return ""
	}
	return page.String()
}
