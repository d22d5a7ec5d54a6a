//go:build linux

package limits

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/pen"
)

func TestACommandStopsAtItsLimitAndTheNextWorks(t *testing.T) {
	inEachSetting(t, func(t *testing.T, setting setting) {
		s, p := setting.open(t, "")
		features := s.Descriptor().GetExecutionFeatures()
		require.True(t, features.GetProcessCountLimit() && features.GetMemoryBytesLimit() && features.GetCpuTimeLimit(), "%v", features)
		for _, c := range []struct {
			request *eipv1.CommandRequest
			limit   eipv1.Limit_Enum
		}{
			{sh(spin, cpuTime(200)), eipv1.Limit_CPU_TIME},
			{sh(storm, processes(20)), eipv1.Limit_PROCESS_COUNT},
			// This one would shrug the refusal off.
			{sh(`(sleep 600 & sleep 600 & wait); exec sleep 600`, processes(3)), eipv1.Limit_PROCESS_COUNT},
			{sh(hog, memory(32<<20)), eipv1.Limit_MEMORY},
			{sh(hog, processes(20), memory(32<<20), cpuTime(600_000)), eipv1.Limit_MEMORY},
			{sh(`setsid sleep 600 & sleep 600`, wallTime(100), memory(32<<20)), eipv1.Limit_WALL_TIME},
		} {
			requireStopped(t, s, c.request, c.limit)
			require.Empty(t, p.Holds("command-*"))
			require.Equal(t, "next\n", s.Stdout(t, sh("echo next", roomy...)))
		}
	})
}

func TestWallTimeAndOutputNeedNoCgroup(t *testing.T) {
	s := harness.Open(t, harness.Config{Extensions: true, Limits: harness.Limits{"max_output_bytes_per_stream": 1 << 20}})
	requireStopped(t, s, sh("sleep 600", wallTime(50)), eipv1.Limit_WALL_TIME)
	requireStopped(t, s, sh(flood), eipv1.Limit_OUTPUT)
	require.Equal(t, "next\n", s.Sh(t, "echo next"))
}

func TestAClientWithoutExtensionsSeesOnlyAKill(t *testing.T) {
	config := penned(t, pen.New(t), harness.Config{})
	config.Extensions = false
	status := harness.Open(t, config).Exec(t, sh(hog, memory(32<<20))).GetStatus()
	require.Equal(t, eipv1.Signal_KILL, status.GetSignal())
	require.Zero(t, status.GetLimit())
}

func TestOtherEndsNameNoLimit(t *testing.T) {
	s, _ := asRoot.open(t, "")
	status := s.Exec(t, sh("kill -9 $$", roomy...)).GetStatus()
	require.Equal(t, eipv1.Signal_KILL, status.GetSignal())
	require.Zero(t, status.GetLimit())

	status = s.Exec(t, sh("exit 137", roomy...)).GetStatus()
	require.EqualValues(t, 137, status.GetExitCode())
	require.Zero(t, status.GetLimit())

	killed, err := s.ProcessKill(s.Ctx, &eipv1.ProcessKillParams{Handle: s.Spawn(t, sh("while :; do sleep 0; done", roomy...)).GetHandle()})
	require.NoError(t, err)
	require.Equal(t, eipv1.Signal_KILL, killed.GetProcess().GetStatus().GetSignal())
	require.Zero(t, killed.GetProcess().GetStatus().GetLimit())
}

func TestTheEdgesOfALimit(t *testing.T) {
	s, p := asRoot.open(t, "")
	require.Equal(t, "alone\n", s.Stdout(t, sh("echo alone", processes(1))), "the worker takes no place")
	requireStopped(t, s, sh("true & wait", processes(1)), eipv1.Limit_PROCESS_COUNT)
	require.Equal(t, "vast\n", s.Stdout(t, sh("echo vast", processes(math.MaxInt64), memory(math.MaxInt64), cpuTime(math.MaxInt64))))
	for _, zero := range []bound{processes(0), memory(0), cpuTime(0)} {
		requireRefused(t, s, sh("true", zero), eipv1.ErrorType_INVALID_PARAMS, "positive")
	}

	// One byte is too little for the exec, which is then either refused or killed.
	if result, err := s.ShellExec(s.Ctx, &eipv1.ShellExecParams{Request: sh("true", memory(1))}); err != nil {
		require.ErrorContains(t, err, "memory")
	} else {
		require.Equal(t, eipv1.Limit_MEMORY, result.GetStatus().GetLimit())
	}

	script := s.Write(t, "script", "#!/no/such/interpreter\n")
	s.Sh(t, "chmod +x script")
	request := sh("", roomy...)
	request.Command = client.Argv(script).GetCommand()
	requireRefused(t, s, request, eipv1.ErrorType_COMMAND_START_FAILED, "its interpreter is missing")
	require.Empty(t, p.Holds("command-*"))
}

func TestALimitedCommandStartsAsAnyOther(t *testing.T) {
	inEachSetting(t, func(t *testing.T, setting setting) {
		s, _ := setting.open(t, "", "ulimit -Sn 500")
		const script = `ulimit -n; pwd; id; env | sort; cat; ls /proc/self/fd
			grep -E '^(Sig(Blk|Ign)|Cap|NoNewPrivs|Seccomp)' /proc/self/status
			read -r pid _ _ _ group session _ </proc/$$/stat; echo $((pid == group && pid == session))`
		plain, limited := sh(script), sh(script, roomy...)
		plain.InitialStdin, limited.InitialStdin = []byte("input\n"), []byte("input\n")
		want := s.Stdout(t, plain)
		require.True(t, strings.HasPrefix(want, "500\n"), want)
		require.Equal(t, want, s.Stdout(t, limited))
		require.Equal(t, want, s.Stdout(t, plain))

		onTerminal := sh("echo controlled >/dev/tty", roomy...)
		onTerminal.Terminal = &eipv1.Terminal{Rows: 24, Columns: 80}
		require.Equal(t, "controlled\r\n", s.Stdout(t, onTerminal))
	})
}

func TestACommandCannotLeaveOrLiftItsLimit(t *testing.T) {
	inEachSetting(t, func(t *testing.T, setting setting) {
		s, p := setting.open(t, "")
		script := ""
		for _, directory := range p.Directories {
			script += "for d in " + directory + " " + directory + "/* " + directory + `/*/*; do
				echo 0 >$d/cgroup.procs; echo 0 >$d/tasks; echo max >$d/pids.max
			done 2>/dev/null
			`
		}
		requireStopped(t, s, sh(script+storm, processes(20)), eipv1.Limit_PROCESS_COUNT)
	})
}

func TestALimitOnMemoryAllowsNoSwap(t *testing.T) {
	s, p := asRoot.open(t, "")
	s.Spawn(t, sh("sleep 600", memory(64<<20)))
	file, want := "memory.swappiness", "0\n"
	if p.V2 {
		file = "memory.swap.max"
	}
	require.Equal(t, want, s.Sh(t, "cat "+strings.Join(p.Holds("command-*"), "/"+file+" ")+"/"+file+" 2>/dev/null || true"))
}
