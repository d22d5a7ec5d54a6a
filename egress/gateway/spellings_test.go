package gateway

import (
	"bufio"
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"pgregory.net/rapid"
)

// normalizers are real servers' own code. Each prints one or more paths for each line that it reads.
var normalizers = map[string][]string{
	"python3": {"-c", `
import http.server, sys, types
for line in sys.stdin:
    print(http.server.SimpleHTTPRequestHandler.translate_path(types.SimpleNamespace(directory="/"), line.strip()))`},
	"node": {"-e", `
for (const line of fs.readFileSync(0, "utf8").trim().split("\n")) {
  const decoded = querystring.unescape(line);
  for (const seen of [new URL(line, "http://ok.test").pathname, new URL(decoded, "http://ok.test").pathname, path.win32.normalize(decoded)])
    console.log(seen.replaceAll("\\", "/"));
}`},
}

func spellings() *rapid.Generator[string] {
	words := rapid.SampledFrom([]string{
		"ok", "ok", "a", "a", "no", "%6f%6B", "@s%2fa", "", ".", "..", "..", "%2e", "%2E%2e", ".%2e", "%252e%252e", "..;", ";a", "..%00", "..%20", "...",
		"%c0%ae%c0%ae", "%ef%bc%8e%ef%bc%8e", "%u002e%u002e", "..%09", "%3f", "%23", "#", "{", "é",
	})
	separators := rapid.SampledFrom([]string{"/", "/", "/", "/", "/", "/", "/", "//", "%2f", "%252F", `\`, "%5c", "%ef%bc%8f"})
	return rapid.Custom(func(t *rapid.T) string {
		target := rapid.SampledFrom([]string{"/ok", "/ok", "/ok/a", "/no", "//ok", "/no/../ok"}).Draw(t, "start")
		for range rapid.IntRange(0, 4).Draw(t, "segments") {
			target += separators.Draw(t, "separator") + words.Draw(t, "word")
		}
		return target
	})
}

// overHTTP2 returns a function that sends a target as it is, which net/http would not, and waits for the answer.
func overHTTP2(t *testing.T, conn io.ReadWriter) func(method, target string) {
	fmt.Fprint(conn, http2.ClientPreface)
	framer, stream := http2.NewFramer(conn, conn), uint32(1)
	require.NoError(t, errors.Join(framer.WriteSettings(), framer.WriteWindowUpdate(0, 1<<30)))
	return func(method, target string) {
		var head bytes.Buffer
		encoder := hpack.NewEncoder(&head)
		for _, field := range [][2]string{{":method", method}, {":scheme", "https"}, {":authority", "ok.test"}, {":path", target}} {
			require.NoError(t, encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true}))
		}
		stream += 2
		require.NoError(t, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: head.Bytes(), EndStream: true, EndHeaders: true}))
		for answered := false; !answered; {
			frame, err := framer.ReadFrame()
			require.NoError(t, err)
			answered = frame.Header().StreamID == stream
		}
	}
}

func TestNoSpellingLeadsAServerOutOfTheRule(t *testing.T) {
	w, arrivals := newWorld(t), make(chan *http.Request, 1)
	w.serveWeb(func(_ http.ResponseWriter, r *http.Request) { arrivals <- r })
	s := w.openRuled(allow(), requests("GET /ok/**"))
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(s.authority.PEM())
	overHTTP1 := func(conn func() io.ReadWriteCloser) func(method, target string) {
		open := conn()
		return func(method, target string) {
			fmt.Fprintf(open, "%s %s HTTP/1.1\r\nHost: ok.test\r\n\r\n", method, target)
			response, err := http.ReadResponse(bufio.NewReader(open), nil)
			if err == nil {
				response.Body.Close()
			}
			if err != nil || response.Close { // What is no HTTP at all ends its connection.
				open = conn()
			}
		}
	}
	ways := []func(method, target string){
		overHTTP1(func() io.ReadWriteCloser { return s.connect("tcp", "ok.test:80") }),
		overHTTP1(func() io.ReadWriteCloser {
			return tls.Client(s.connect("tcp", "ok.test:443"), &tls.Config{ServerName: "ok.test", RootCAs: roots})
		}),
		overHTTP2(t, tls.Client(s.connect("tcp", "ok.test:443"), &tls.Config{ServerName: "ok.test", RootCAs: roots, NextProtos: []string{"h2"}})),
	}
	var targets []string
	passed := make([]int, len(ways))
	rapid.Check(t, func(t *rapid.T) {
		for range 10 {
			method, target := rapid.SampledFrom([]string{"GET", "GET", "GET", "DELETE"}).Draw(t, "method"), spellings().Draw(t, "target")
			for i, way := range ways {
				if way(method, target); len(arrivals) > 0 {
					r := <-arrivals
					require.Equal(t, http.MethodGet, r.Method)
					require.True(t, strings.HasPrefix(path.Clean(r.URL.Path)+"/", "/ok/"), r.RequestURI)
					targets = append(targets, r.RequestURI)
					passed[i]++
				}
			}
		}
	})
	require.NotContains(t, passed, 0)
	for program, arguments := range normalizers {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") != "true" {
			t.Log("not tried with", program)
			continue
		}
		cmd := exec.Command(program, arguments...)
		cmd.Stdin = strings.NewReader(strings.Join(targets, "\n"))
		printed, err := cmd.Output()
		require.NoError(t, err, program)
		paths := strings.Split(strings.TrimSpace(string(printed)), "\n")
		require.GreaterOrEqual(t, len(paths), len(targets))
		for _, seen := range paths {
			require.True(t, strings.HasPrefix(seen+"/", "/ok/"), "%s sees %s", program, seen)
		}
	}
}
