package kubeapi

import (
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const twoContexts = `current-context: one
contexts:
  - {name: one, context: {cluster: first, user: me, namespace: mine}}
  - {name: two, context: {cluster: second, user: me}}
clusters:
  - {name: first, cluster: {server: "https://first.test", certificate-authority: ca.pem}}
`

func useKubeconfigs(t *testing.T, texts ...string) (directory string) {
	directory = t.TempDir()
	paths := []string{filepath.Join(directory, "missing")}
	for i, text := range texts {
		paths = append(paths, filepath.Join(directory, fmt.Sprint(i)))
		require.NoError(t, os.WriteFile(paths[i+1], []byte(text), 0o600))
	}
	t.Setenv("KUBECONFIG", strings.Join(paths, string(os.PathListSeparator)))
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	return directory
}

func TestKubeconfigsAreMergedAsKubectlDoes(t *testing.T) {
	fromWindows, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(twoContexts, "\n", "\r\n"))
	require.NoError(t, err)
	directory := useKubeconfigs(t, fromWindows, `current-context: two
clusters: [{name: first, cluster: {server: "https://late.test"}}, {name: second, cluster: {server: "https://second.test"}}]
users: [{name: me, user: {token: word}}]`)

	target, err := Find("", "")
	require.NoError(t, err)
	assert.Equal(t, Target{"mine", cluster{Server: "https://first.test", AuthorityFile: filepath.Join(directory, "ca.pem")}, user{Token: "word"}}, target)
	target, err = Find("two", "")
	require.NoError(t, err)
	assert.Equal(t, "https://second.test default", target.Server()+" "+target.Namespace)
	_, err = Find("three", "")
	assert.ErrorContains(t, err, `no context "three"`)
}

func TestAKubeconfigThatCannotBeFollowedIsRefused(t *testing.T) {
	for text, words := range map[string]string{
		"": "names a current context",
		twoContexts + "users: [{name: me, user: SECRET}]":                      "malformed near line 7",
		twoContexts + "users: [{name: me, user: {token: SECRET, as: nobody}}]": "has as, username or auth-provider",
		twoContexts: `no user "me"`,
	} {
		useKubeconfigs(t, text)
		_, err := Find("", "")
		require.ErrorContains(t, err, words)
		assert.NotContains(t, err.Error(), "SECRET")
	}
	_, err := Target{cluster: cluster{Server: "http://cluster.test"}}.Open()
	assert.ErrorContains(t, err, "over HTTPS")
}

func FuzzKubeconfig(f *testing.F) {
	f.Add([]byte(twoContexts + "users: [{name: me, user: {exec: {command: ./login}}}]"))
	f.Fuzz(func(t *testing.T, text []byte) {
		var k kubeconfig
		if k.add(text, "/home") == nil {
			if target, err := k.target(k.Current, ""); err == nil {
				require.NotEmpty(t, target.Namespace)
			}
		}
	})
}

// serve returns a client of the handler, with that user of a kubeconfig.
func serve(t *testing.T, user string, handler http.HandlerFunc) *Client {
	server := httptest.NewUnstartedServer(handler)
	server.StartTLS()
	t.Cleanup(server.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
	useKubeconfigs(t, fmt.Sprintf(`{current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
  clusters: [{name: c, cluster: {server: %q, certificate-authority-data: %s}}], users: [{name: u, user: %s}]}`, server.URL+"/below", authority, user))
	target, err := Find("", "")
	require.NoError(t, err)
	client, err := target.Open()
	require.NoError(t, err)
	return client
}

func TestAPluginIsRunOnceAndAgainWhenItsTokenIsRefused(t *testing.T) {
	const script = `echo "$KUBERNETES_EXEC_INFO" >>"$RUNS"; printf '{"status": {"token": "run-%d"}}' $(wc -l <"$RUNS")`
	runs := filepath.Join(t.TempDir(), "runs")
	client := serve(t, fmt.Sprintf(`{exec: {apiVersion: client.authentication.k8s.io/v1, command: sh, args: [-c, %q], env: [{name: RUNS, value: %q}]}}`, script, runs),
		func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, "/below/api/v1/namespaces/default/pods", r.URL.Path)
			if r.Header.Get("Authorization") != "Bearer run-2" {
				w.WriteHeader(http.StatusUnauthorized)
			} else if r.FormValue("continue") == "" {
				fmt.Fprint(w, `{"metadata": {"continue": "more"}, "items": [{"metadata": {"name": "a"}}]}`)
			} else {
				fmt.Fprint(w, `{"items": [{"metadata": {"name": "b"}}]}`)
			}
		})
	pods, err := client.Pods().List(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, []*Pod{{Meta: Meta{Name: "a"}}, {Meta: Meta{Name: "b"}}}, pods)
	told, err := os.ReadFile(runs)
	require.NoError(t, err)
	assert.Equal(t, strings.Repeat(`{"apiVersion":"client.authentication.k8s.io/v1","kind":"ExecCredential","spec":{"interactive":false}}`+"\n", 2), string(told))
}

func TestACommandSucceedsOnlyIfTheClusterSaysSo(t *testing.T) {
	for _, c := range []struct {
		ending []string
		words  string
	}{
		{[]string{"", "\x03" + `{"status":"Success"}`}, ""},
		{[]string{"\x02no room\n", "\x03" + `{"status":"Failure","message":"exit code 1"}`}, "no room"},
		{nil, "the connection to the pod has ended"},
	} {
		client := serve(t, "{}", func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, []string{"cat", "a b&c"}, r.URL.Query()["command"])
			conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{Subprotocols: []string{execProtocol}})
			if !assert.NoError(t, err) {
				return
			}
			defer conn.Close(websocket.StatusNormalClosure, "")
			for {
				_, message, err := conn.Read(r.Context())
				if !assert.NoError(t, err) || message[0] == closeChannel {
					break
				}
				message[0] = stdoutChannel
				assert.NoError(t, conn.Write(r.Context(), websocket.MessageBinary, message))
			}
			for _, message := range c.ending {
				assert.NoError(t, conn.Write(r.Context(), websocket.MessageBinary, []byte(message)))
			}
		})
		var printed strings.Builder
		err := client.Exec(t.Context(), Command{Pod: "p", Argv: []string{"cat", "a b&c"}, Stdin: io.MultiReader(strings.NewReader("one "), strings.NewReader("two")), Stdout: &printed})
		if assert.Equal(t, "one two", printed.String()); c.words == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, c.words)
		}
	}
}
