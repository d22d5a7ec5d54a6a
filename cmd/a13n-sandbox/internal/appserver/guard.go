package appserver

import (
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	// policy allows styles in the page only because the terminal writes its own. Nothing that they could load is allowed.
	policy = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
	// tokenProtocol starts the subprotocol that has the token, since a browser gives a WebSocket no other header.
	tokenProtocol = "token."

	maxTicketAge = 2 * time.Minute
)

func setHeaders(h http.Header) {
	h.Set("Content-Security-Policy", policy)
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Referrer-Policy", "same-origin")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Cache-Control", "no-store")
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(host)
	return host == "localhost" || address.IsLoopback()
}

// checkSource refuses a name that someone else could point at the loopback, and any other page, even one on another local port.
// It takes any port in Host, since ssh -L may have changed that.
func checkSource(r *http.Request) error {
	if !isLoopback((&url.URL{Host: r.Host}).Hostname()) {
		return errors.New("the page is served only as localhost or an address of the loopback")
	}
	origin := r.Header.Get("Origin")
	if origin != "http://"+r.Host && (origin != "" || strings.HasPrefix(r.URL.Path, apiPrefix)) {
		return errors.New("only the page itself may ask that")
	}
	return nil
}

// hasToken looks at no cookie and no query: the ports of a host share its cookies, and an address is kept in many places.
func (s *server) hasToken(r *http.Request) bool {
	given, found := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer ")
	if !found {
		_, given, _ = strings.Cut(r.Header.Get("Sec-WebSocket-Protocol"), tokenProtocol)
	}
	return subtle.ConstantTimeCompare([]byte(given), []byte(s.token)) == 1
}

// tickets stand in for the token where only an address can be given. Each works once, and not for long.
type tickets[T any] struct{ issued sync.Map }

func (t *tickets[T]) issue(value T) string {
	ticket := rand.Text()
	t.issued.Store(ticket, value)
	time.AfterFunc(maxTicketAge, func() { t.issued.Delete(ticket) })
	return ticket
}

func (t *tickets[T]) redeem(ticket string) (value T, ok bool) {
	stored, _ := t.issued.LoadAndDelete(ticket)
	value, ok = stored.(T)
	return value, ok
}

// enter gives the token for the code that the browser was started with.
func (s *server) enter(w http.ResponseWriter, r *http.Request) {
	if isUsersOwn(r) {
		if _, ok := s.codes.redeem(r.PathValue("code")); ok {
			reply(w, r, envelope[string]{Result: s.token})
			return
		}
	}
	refuse(w, http.StatusUnauthorized, errors.New("that link has been used, or is too old"))
}

// isUsersOwn keeps another account of a Linux machine from using a code that it has read in the browser's arguments.
func isUsersOwn(r *http.Request) bool {
	if runtime.GOOS != "linux" {
		return true
	}
	client, _ := netip.ParseAddrPort(r.RemoteAddr)
	server, _ := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	v4, _ := os.ReadFile("/proc/net/tcp") // what cannot be read names no owner
	v6, _ := os.ReadFile("/proc/net/tcp6")
	return onlyOwner(string(v4)+string(v6), client.Port(), server.AddrPort().Port(), os.Geteuid())
}

// onlyOwner reports whether the kernel's table has a connection between those ports, and each such is the account's or root's.
func onlyOwner(table string, from, to uint16, uid int) (found bool) {
	const local, remote, state, owner, established = 1, 2, 3, 7, "01"
	fromPort, toPort := fmt.Sprintf(":%04X", from), fmt.Sprintf(":%04X", to)
	for line := range strings.Lines(table) {
		fields := strings.Fields(line)
		if len(fields) <= owner || fields[state] != established || !strings.HasSuffix(fields[local], fromPort) || !strings.HasSuffix(fields[remote], toPort) {
			continue
		} else if fields[owner] != strconv.Itoa(uid) && fields[owner] != "0" {
			return false
		}
		found = true
	}
	return found
}
