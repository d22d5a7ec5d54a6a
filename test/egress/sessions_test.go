//go:build linux

package egress

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
	"a13n-sandbox/test/internal/procfs"
)

func Test50SessionsEachKeepToTheirOwnPolicy(t *testing.T) {
	begin(t)
	d, sessions := bare.start(t, harness.Config{}), make([]*session, 50)
	for i := range sessions {
		sessions[i] = d.open(t, allow(fmt.Sprintf("s%d.test", i)))
	}
	var running sync.WaitGroup
	for i, s := range sessions {
		running.Go(func() {
			var printed strings.Builder
			own, neighbours := fmt.Sprintf("http://s%d.test/hello/", i), fmt.Sprintf("http://s%d.test/hello/", (i+1)%len(sessions))
			// Each first lookup waits for its gateway, and 50 that start at once can take longer than glibc's usual 10 s.
			curl := client.Argv("env", "RES_OPTIONS=timeout:30 attempts:4", "curl", "-s", "-w", "%{exitcode}\n", own, neighbours)
			_, err := s.Run(s.ctx, curl, client.Streams{Stdout: &printed})
			assert.NoError(t, err)
			assert.Equal(t, "hello\n0\n6\n", printed.String())
		})
	}
	running.Wait()
}

func Test500SessionsLeaveNothing(t *testing.T) {
	begin(t)
	d := bare.start(t, harness.Config{})
	pid := d.launch.Cmd.Process.Pid
	// A namespace lasts while a process, a thread, a descriptor or a mount holds it.
	held := func() (things []string) {
		for _, pattern := range []string{"fd/*", "task/*/ns/net", "task/*/ns/mnt"} {
			links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/%s", pid, pattern))
			for _, link := range links {
				if target, err := os.Readlink(link); err == nil && (pattern == "fd/*" || !slices.Contains(things, target)) {
					things = append(things, target)
				}
			}
		}
		mounts, err := os.ReadFile(fmt.Sprintf("/proc/%d/mountinfo", pid))
		require.NoError(t, err)
		return slices.AppendSeq(things, strings.Lines(string(mounts)))
	}
	cycle := func(withTraffic bool) {
		s := d.open(t, usual())
		if withTraffic {
			s.background(t, "curl -fsSN https://bound.test/hold/")
		}
		require.NoError(t, s.Close(s.ctx))
	}
	cycle(true) // for what is opened once
	before := held()
	for i := range 500 {
		cycle(i%25 == 0)
	}
	require.Empty(t, procfs.Descendants(pid))
	assert.EventuallyWithT(t, func(t *assert.CollectT) {
		now := held()
		for _, thing := range before {
			if i := slices.Index(now, thing); i >= 0 {
				now = slices.Delete(now, i, i+1)
			}
		}
		// The connection keeps up to 8 idle senders for later calls, each asleep on an eventfd.
		assert.LessOrEqual(t, len(now), 8)
		assert.Subset(t, []string{"anon_inode:[eventfd]"}, now)
	}, harness.Patience, 5*time.Millisecond, "the daemon holds something new")
}

func TestEveryDialectWithAndWithoutAPolicy(t *testing.T) {
	begin(t)
	const (
		// What a Session gets of plainHost and deniedHost.
		open, controlled, closed = "200 200", "200 000", "000 000"
		invalid, unsupported     = "INVALID_PARAMS", "UNSUPPORTED"
	)
	type outcomes struct{ without, with string }
	for setting, want := range map[string]struct{ early, between, newest outcomes }{
		"ENABLED=false":   {outcomes{open, unsupported}, outcomes{open, invalid}, outcomes{open, unsupported}},
		"ENABLED=true":    {outcomes{open, controlled}, outcomes{invalid, controlled}, outcomes{open, controlled}},
		"MODE=controlled": {outcomes{invalid, controlled}, outcomes{invalid, controlled}, outcomes{invalid, controlled}},
		"MODE=deny":       {outcomes{closed, invalid}, outcomes{closed, invalid}, outcomes{closed, invalid}},
	} {
		for version, want := range map[eipv1.Version_Enum]outcomes{
			eipv1.Version_EARLY_0_1: want.early,
			eipv1.Version_EIP_0_1:   want.between,
			eipv1.Version_EIP_0_2:   want.between,
			eipv1.Version_EIP_0_3:   want.between,
			eipv1.Version_EIP_0_4:   want.newest,
		} {
			t.Run(fmt.Sprint(setting, " ", version), func(t *testing.T) {
				t.Parallel()
				d := harness.Start(t, harness.Config{Carrier: harness.Stdio, Version: version, Env: settings("A13N_ENVD_EGRESS_" + setting)})
				require.Equal(t, version, d.Dialect().Version)
				try := func(options client.SessionOptions) (*session, string) {
					ctx := harness.Context(t)
					opened, err := d.OpenSession(ctx, options)
					if err != nil {
						if setting == "ENABLED=true" {
							require.ErrorContains(t, err, "cannot make that optional")
						}
						return nil, wire.TypeOf(err).String()
					}
					s := &session{Session: opened, ctx: ctx}
					return s, s.reach(t)
				}
				_, got := try(client.SessionOptions{})
				require.Equal(t, want.without, got)

				options := client.SessionOptions{Configuration: &eipv1.SessionConfiguration{Egress: allow(plainHost)}}
				update := &eipv1.EgressUpdateParams{ExpectedRevision: 1, Destinations: allow().Destinations}
				switch version {
				case eipv1.Version_EARLY_0_1:
					options.Configuration.Egress = &eipv1.EgressPolicy{AllowHosts: &eipv1.AllowHosts{Hosts: []string{plainHost}}}
					update.Destinations, update.AllowHosts = nil, new(eipv1.AllowHosts)
				case eipv1.Version_EIP_0_4:
					options = controlledBy(allow(plainHost))
				}
				s, got := try(options)
				require.Equal(t, want.with, got)
				if s != nil {
					updated, err := s.EgressUpdate(s.ctx, update)
					require.NoError(t, err)
					require.EqualValues(t, 2, updated.GetEgress().GetRevision())
					require.Equal(t, closed, s.reach(t))
				}
			})
		}
	}
}

func TestARestrictedSandboxTakesAPolicyToo(t *testing.T) {
	begin(t)
	at(t, []site{bare, rootless}, func(t *testing.T, site site) {
		granted := harness.Directory(t)
		s := site.start(t, harness.Config{
			JSON: fmt.Sprintf(`{"sandbox": {"mode": "restricted", "grants": [{"path": %q, "access": "read_write"}]}}`, granted),
			Env:  []string{"A13N_ENVD_DEFAULT_WORKING_DIRECTORY=" + granted},
		}).open(t, usual())
		require.Equal(t, "200 000", s.reach(t))
		require.Equal(t, "hello", s.sh(t, "curl -fsS https://bound.test/hello/"))
	})
}

// reach returns the status that plainHost and deniedHost answer with, or 000.
func (s *session) reach(t *testing.T) string {
	t.Helper()
	return s.sh(t, "curl -s -w '%{http_code} ' -o /dev/null http://plain.test/hello/ -o /dev/null http://no.test/hello/ || true")
}

// Every other test of the image shows that smallestFlags are enough.
func TestTheImageNamesEachFlagThatItLacks(t *testing.T) {
	begin(t)
	for flags, lacking := range map[string]string{
		"":                    "`docker run --cap-add SYS_ADMIN --cap-add NET_ADMIN`",
		"--cap-add=SYS_ADMIN": "`docker run --cap-add NET_ADMIN`",
		"--cap-add=NET_ADMIN": "`docker run --cap-add SYS_ADMIN`",
	} {
		cmd := dockerRun(t, strings.Fields(flags), settings(enabled))
		printed, _ := cmd.CombinedOutput()
		require.Equal(t, 1, cmd.ProcessState.ExitCode())
		require.Contains(t, string(printed), lacking)
	}
}

func TestACompanionHasItsPrimarysPolicyAndSecrets(t *testing.T) {
	begin(t)
	at(t, []site{bare, image}, func(t *testing.T, site site) {
		ctx, options := harness.Context(t), controlledBy(allow(plainHost))
		d := site.start(t, harness.Config{Env: []string{"A13N_ENVD_ALLOW_ANY_USER=true", "A13N_ENVD_ALLOW_SUDO=false"}})
		options.Configuration.Name = "primary"
		opened, err := d.OpenSession(ctx, options)
		require.NoError(t, err)
		as := func(user string) *session {
			found, err := d.SessionAsUser(ctx, &eipv1.SessionAsUserParams{Name: "primary", User: user})
			require.NoError(t, err)
			s := &session{Session: d.JoinSession(found.GetSession()), ctx: ctx}
			_, err = s.EnvironmentReadiness(ctx, new(eipv1.EnvironmentReadinessParams))
			require.NoError(t, err)
			return s
		}
		primary, root := &session{Session: opened, ctx: ctx}, as("root")
		require.Equal(t, root.Descriptor().GetSessionId(), as("0").Descriptor().GetSessionId())
		require.Equal(t, opened.Descriptor().GetSessionId(), as(primary.sh(t, "id -u")).Descriptor().GetSessionId())
		require.Zero(t, root.Descriptor().GetBoundary().GetIdentity().GetUid())

		primary.sh(t, "echo shared >/tmp/note")
		require.Equal(t, "0\nshared\nhello", root.sh(t, "id -u; cat /tmp/note; curl -fsS https://plain.test/hello/"))
		const rights = "grep -E '^(CapBnd|Seccomp|NoNewPrivs):' /proc/self/status"
		require.Equal(t, primary.sh(t, rights), root.sh(t, rights))
		root.fails(t, "curl https://no.test/")
		require.Contains(t, primary.denials(t), "no.test")

		_, err = primary.EgressUpdate(ctx, &eipv1.EgressUpdateParams{ExpectedRevision: 1, Destinations: usual().GetDestinations(), SetSecrets: usual().GetSecrets()})
		require.NoError(t, err)
		root.sh(t, `git ls-remote "https://bot:$TOK@bound.test/private/repo"`)

		require.NoError(t, root.Close(ctx))
		primary.sh(t, "curl -fsS https://plain.test/hello/")
		root = as("root")
		require.NoError(t, primary.Close(ctx))
		_, err = root.SessionKeepalive(ctx, new(eipv1.SessionKeepaliveParams))
		require.ErrorContains(t, err, "it was opened in has ended")
	})
}
