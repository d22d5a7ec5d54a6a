//go:build linux

package ways

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/users"
)

func fetch(address string) (string, error) {
	response, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}).Get("http://" + address)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	page, err := io.ReadAll(response.Body)
	return string(page), err
}

func requirePage(t *testing.T, address, want string) {
	t.Helper()
	page, err := fetch(address)
	require.NoError(t, err)
	require.Equal(t, want, page)
}

func requireClosed(t *testing.T, address string) {
	t.Helper()
	_, err := fetch(address)
	require.ErrorIs(t, err, syscall.ECONNREFUSED)
}

type report struct {
	Published []struct{ Address netip.AddrPort }
	Host      []struct{ Inside int }
	Blocked   struct {
		Published []struct{ Address netip.AddrPort }
	}
	Listening []string
}

func (v *visitor) ports(name string, flags ...string) (found report) {
	v.t.Helper()
	require.NoError(v.t, json.Unmarshal([]byte(v.Run(append([]string{"ports", name, "--json"}, flags...)...)), &found))
	return found
}

func TestPortsLastAsLongAsTheSandbox(t *testing.T) {
	onEachDriver(t, func(t *testing.T, v *visitor) {
		var servers [2]*httptest.Server
		for i := range servers {
			servers[i] = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprint(w, "outside ", i) }))
			defer servers[i].Close()
		}
		granted, other := servers[0].Listener.Addr().(*net.TCPAddr).Port, servers[1].Listener.Addr().(*net.TCPAddr).Port
		fromInside := func(name string, port int) string {
			return v.Sh(name, fmt.Sprintf("/workspace/tools/busybox wget -qO- http://127.0.0.1:%d 2>/dev/null || printf closed", port))
		}

		v.create("--publish", "0:3000", "--host-port", fmt.Sprint("5432:", granted))
		v.serve("first")
		found := v.ports(v.box)
		require.Equal(t, []string{"127.0.0.1:3000"}, found.Listening)
		require.True(t, found.Published[0].Address.Addr().IsLoopback())
		address := found.Published[0].Address.String()
		requirePage(t, address, "first")
		require.Equal(t, "outside 0", fromInside(v.box, 5432))
		require.Equal(t, "closed", fromInside(v.box, other))
		require.Regexp(t, v.box+`.*ports \(EXPOSED\)`, v.Run("list"))

		require.Contains(t, v.Fail("ports", v.box, "--publish", fmt.Sprint(other, ":3000")), "address already in use")
		require.Len(t, v.ports(v.box).Published, 1)
		requirePage(t, address, "first")

		v.Run("checkpoint", v.box, "early")
		v.Run("stop", v.box)
		requireClosed(t, address)
		v.serve("second")
		requirePage(t, address, "second")

		v.Run("rollback", "--yes", v.box, "early")
		v.serve("third")
		requirePage(t, address, "third")
		require.Equal(t, "outside 0", fromInside(v.box, 5432))

		v.Run("fork", v.box, v.box+"-twin")
		defer v.Run("delete", "--yes", v.box+"-twin")
		require.Equal(t, "closed", fromInside(v.box+"-twin", 5432))

		require.Empty(t, v.ports(v.box, "--remove", fmt.Sprint(granted)).Host)
		require.Equal(t, "closed", fromInside(v.box, 5432))
		requirePage(t, address, "third")
		v.Run("delete", "--yes", v.box)
		requireClosed(t, address)
	})
}

func TestAPortThatIsTakenHoldsUpNoOtherAndOpensWhenItIsFree(t *testing.T) {
	t.Parallel()
	v := &visitor{User: users.New(t, users.Single), t: t, box: "box", flags: []string{"--image", "host", "--network", "none"}}
	// No other test uses this address, and so none can take the port while it is free.
	v.create("--publish", "127.0.16.1:0:3000", "--host-port", "5432")
	address := v.ports(v.box).Published[0].Address.String()
	v.Run("stop", v.box)
	taker, err := net.Listen("tcp", address)
	require.NoError(t, err)
	defer taker.Close()
	v.serve("page")
	require.Contains(t, v.Run("ports", v.box), "leads to its port 3000, but is blocked")

	found := v.ports(v.box, "--remove", "5432")
	require.Empty(t, found.Host)
	require.Equal(t, found.Published, found.Blocked.Published)

	require.NoError(t, taker.Close())
	harness.Until(t, "the port opens", func() bool { return len(v.ports(v.box).Blocked.Published) == 0 })
	requirePage(t, address, "page")
}

func TestASandboxThatCannotHaveItsPortIsNotMade(t *testing.T) {
	onEachDriver(t, func(t *testing.T, v *visitor) {
		taken, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer taken.Close()
		require.Contains(t, v.Fail(append([]string{"create", v.box, "--publish", taken.Addr().String() + ":80"}, v.flags...)...), "address already in use")
		require.NotContains(t, v.Run("list"), v.box)
	})
}

func TestASecondRunAddsItsPorts(t *testing.T) {
	v := &visitor{User: users.New(t, users.Single), t: t}
	v.WriteFile("demo/file", "", 0o644)
	v.Adjust = func(cmd *exec.Cmd) { cmd.Dir = filepath.Join(v.Home, "demo") }
	v.Run("run", "--", "true")
	v.Run("run", "--publish", "0:3000", "--", "true")
	require.Len(t, v.ports("demo").Published, 1)
	require.Contains(t, v.Fail("run", "--attempts", "2", "--host-port", "5432", "--", "true"), "attempts cannot share a port")
}

func TestARefusedSecondRunMergesNothing(t *testing.T) {
	v := &visitor{User: users.New(t, users.Single), t: t}
	v.WriteFile("demo/file", "first", 0o644)
	v.Adjust = func(cmd *exec.Cmd) { cmd.Dir = filepath.Join(v.Home, "demo") }
	v.Run("run", "--", "true")
	v.WriteFile("demo/file", "second", 0o644)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	require.Contains(t, v.Fail("run", "--publish", taken.Addr().String()+":80", "--", "true"), "address already in use")
	require.Contains(t, v.Fail("run", "--allow-host", "10.1.2.3", "--", "true"), "private address")
	require.Equal(t, "first", v.Sh("demo", "cat /workspace/file"))
}
