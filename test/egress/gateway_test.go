//go:build linux

package egress

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/mocknet"
	"a13n-sandbox/test/internal/pen"
	"a13n-sandbox/test/internal/procfs"
)

const fetchBound = `curl -fsS -u "bot:$TOK" https://bound.test/hello/`

// daemonPID finds the daemon by one of its commands, so that it works for a container too.
func (s *session) daemonPID(t *testing.T) int {
	t.Helper()
	nap := harness.NewNap()
	_, err := s.ProcessStart(s.ctx, &eipv1.ProcessStartParams{Request: harness.Sh("exec " + string(nap))})
	require.NoError(t, err)
	nap.Await(t, 1)
	all := procfs.Processes()
	worker := all[slices.IndexFunc(all, func(p procfs.Process) bool { return p.CommandLine == string(nap) })].Parent
	return all[slices.IndexFunc(all, func(p procfs.Process) bool { return p.PID == worker })].Parent
}

func TestAGatewayHasNoRightsAndStartsAtTheFirstPacket(t *testing.T) {
	begin(t)
	at(t, []site{bare, bareRoot, rootless, imageSudo}, func(t *testing.T, site site) {
		s := site.start(t, harness.Config{}).open(t, allow())
		daemon := s.daemonPID(t)
		_, err := s.EgressUpdate(s.ctx, &eipv1.EgressUpdateParams{ExpectedRevision: 1, Destinations: usual().GetDestinations(), SetSecrets: usual().GetSecrets()})
		require.NoError(t, err)
		require.Empty(t, harness.Gateways(daemon))

		word := mark()
		require.Equal(t, "hello", s.sh(t, fetchBound+word))
		require.Equal(t, []string{"bound.test/hello/" + word + " bot:" + world.secret}, world.HeardOf(word))
		gateway, want := harness.OnlyGateway(t, daemon), 65534
		if site.ordinary {
			want = harness.Unprivileged(t).UID
		} else {
			status := procfs.Status(fmt.Sprint("/proc/", gateway))
			require.Equal(t, "65534\t65534\t65534\t65534", status["Gid"])
			require.Empty(t, status["Groups"])
		}
		require.Equal(t, want, harness.RequireNoRights(t, gateway, daemon))

		// Reading that link takes the same right as reading the process's memory.
		peek := exec.Command("readlink", "--verbose", fmt.Sprintf("/proc/%d/exe", gateway))
		peek.Env, peek.SysProcAttr = []string{}, &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(want), Gid: uint32(want)}}
		said, _ := peek.CombinedOutput()
		require.Contains(t, string(said), "Permission denied", "to another process of its account")

		environment, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", gateway))
		require.NoError(t, err)
		require.Regexp(t, "^(GO[A-Z]+=[^\x00]*\x00)+$", string(environment))
		// A process can signal, trace and read only those of its own PID namespace, and of those below.
		theirs, err := os.Readlink(fmt.Sprintf("/proc/%d/ns/pid", gateway))
		require.NoError(t, err)
		require.NotEqual(t, theirs, s.sh(t, "readlink /proc/self/ns/pid"))
		require.NotContains(t, s.sh(t, "cat /proc/[0-9]*/comm"), "gateway")

		require.NoError(t, s.Close(s.ctx))
		require.Empty(t, harness.Gateways(daemon))
	})
}

func TestAGatewayThatIsKilledClosesOnlyItsOwnSessionsNetwork(t *testing.T) {
	begin(t)
	at(t, []site{bare, rootless}, func(t *testing.T, site site) {
		d := site.start(t, harness.Config{})
		s, neighbour := d.open(t, usual()), d.open(t, usual())
		// In HTTP/1.0 only the end of the connection ends this body, so a clean one would pass for success.
		download := s.background(t, "exec curl -fsSN --http1.0 http://plain.test/hold/")
		gateway, word := harness.OnlyGateway(t, d.launch.Cmd.Process.Pid), mark()
		neighbour.background(t, "exec curl -fsSN https://bound.test/hold/"+word)

		require.NoError(t, unix.Kill(gateway, unix.SIGKILL))
		ended, err := download.Wait()
		require.NoError(t, err)
		const curlReceiveError = 56
		require.EqualValues(t, curlReceiveError, ended.GetStatus().GetExitCode())

		_, followErr := s.EgressDecisions(s.ctx, &eipv1.EgressDecisionsParams{AfterSequence: 1 << 20, WaitMs: uint64(harness.Patience.Milliseconds())})
		_, updateErr := s.EgressUpdate(s.ctx, &eipv1.EgressUpdateParams{ExpectedRevision: 1})
		_, askErr := s.EgressAsk(s.ctx, &eipv1.EgressAskParams{Question: &eipv1.HostQuestion{Host: deniedHost}, WaitMs: 1})
		for _, err := range []error{followErr, updateErr, askErr} {
			require.Equal(t, eipv1.ErrorType_PROVIDER_UNAVAILABLE, wire.TypeOf(err))
			require.ErrorContains(t, err, "its network is closed")
		}
		require.Contains(t, s.fails(t, fetchBound), "Could not resolve")
		require.Regexp(t, `curl: \((7|55|56)\)`, s.fails(t, "curl -fsS http://"+mocknet.OriginAddress+"/hello/"), "it is reset, and does not time out")
		require.Len(t, harness.Gateways(d.launch.Cmd.Process.Pid), 1, "none takes its place")

		require.Equal(t, "hello", neighbour.sh(t, fetchBound))
		require.Empty(t, world.HeardOf("cut /hold/"+word))
		require.NoError(t, s.Close(s.ctx))
		require.Equal(t, "hello", d.open(t, usual()).sh(t, fetchBound))
	})
}

func TestAGatewayThatCannotStartIsTriedAgain(t *testing.T) {
	begin(t)
	d := bare.start(t, harness.Config{})
	s, daemon := d.open(t, usual()), d.launch.Cmd.Process.Pid
	fetch := func() string {
		result, err := s.ShellExec(s.ctx, &eipv1.ShellExecParams{Request: harness.Sh(fetchBound + " 2>&1")})
		require.NoError(t, err)
		return string(result.GetOutput().GetStdout().GetPreview())
	}
	var limit unix.Rlimit
	require.NoError(t, unix.Prlimit(daemon, unix.RLIMIT_NOFILE, nil, &limit))
	require.NoError(t, unix.Prlimit(daemon, unix.RLIMIT_NOFILE, &unix.Rlimit{Max: limit.Max}, nil))
	require.Contains(t, fetch(), "Could not resolve")
	_, err := s.EgressAsk(s.ctx, &eipv1.EgressAskParams{Question: &eipv1.HostQuestion{Host: deniedHost}, WaitMs: 1})
	require.Equal(t, eipv1.ErrorType_BUSY, wire.TypeOf(err))

	require.NoError(t, unix.Prlimit(daemon, unix.RLIMIT_NOFILE, &limit, nil))
	require.Equal(t, "hello\n", fetch())
}

func TestAGatewayWorksOnAtTheLimitOnProcesses(t *testing.T) {
	begin(t, "bash")
	around, full := pen.New(t), pen.New(t)
	d := bare.start(t, around.Around(t, harness.Config{JSON: `{"confinement": {"limits": {"process_count": 1}}}`}))
	s := d.open(t, usual())
	const fetch = `exec bash -ec 'exec 3<>/dev/tcp/plain.test/80; printf "GET /hello/ HTTP/1.0\r\n\r\n" >&3; read -r status <&3; echo $status'`
	require.Equal(t, "HTTP/1.0 200 OK", s.sh(t, fetch), "the Session's limit is not its gateway's")

	// As in a container whose commands have used up its one limit.
	gateway := harness.OnlyGateway(t, d.launch.Cmd.Process.Pid)
	for _, directory := range full.Directories {
		if full.V2 || strings.Contains(directory, "/pids/") {
			require.NoError(t, os.WriteFile(directory+"/cgroup.procs", []byte(strconv.Itoa(gateway)), 0))
		}
	}
	require.True(t, full.LimitProcesses(1))
	require.Greater(t, full.Processes(), 1)
	require.Equal(t, "HTTP/1.0 200 OK", s.sh(t, fetch))
}

// The gateway reads the routes itself, under its filter.
func TestAGatewayKnowsTheDaemonsOwnAddresses(t *testing.T) {
	begin(t)
	const own = "11.0.0.1" // public, but in this closed network it is loopback's
	_, err := output("ip", "address", "replace", own, "dev", "lo")
	require.NoError(t, err)
	at(t, []site{bare, rootless}, func(t *testing.T, site site) {
		public := &eipv1.EgressPolicy{Destinations: &eipv1.EgressDestinations{Mode: &eipv1.EgressDestinations_Public{Public: new(eipv1.PublicDestinations)}}}
		s := site.start(t, harness.Config{Env: []string{"A13N_ENVD_EGRESS_REACH=public"}}).open(t, public)
		require.Contains(t, s.sh(t, "curl -sS http://"+own+"/hello/"), "is this machine's or a neighbour's address")
	})
}
