package drivertest

import (
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/image/imagetest"
)

// onEachNetwork runs a case for each way in which a driver may keep a sandbox to its network. No case dials anything.
func (u user) onEachNetwork(image string, test func(user, sandbox.Spec)) {
	for _, spec := range []sandbox.Spec{
		{Image: image, Network: sandbox.NetworkNone},
		{Image: image, Network: sandbox.NetworkPublic},
		{Image: image, Network: sandbox.NetworkListed, AllowHosts: []string{"allowed.test"}},
	} {
		u.run(string(spec.Network), func(u user) { test(u, spec) })
	}
}

func anImageOfOneProgramRuns(u user) {
	u.onEachNetwork(u.subject.Publish(u.t, imagetest.Static(u.t)), func(u user, spec sandbox.Spec) {
		s := u.create(spec, nil)
		require.Equal(u.t, sandbox.HostName(u.name)+"\n/workspace\n0\n",
			u.exec(s, "/busybox", "sh", "-ec", "/busybox hostname; pwd; /busybox id -u; echo >file; echo >/tmp/file"))
	})
}

func anImageIsUsedAsItIs(u user) {
	// Some of these would stop the daemon, or steer it, if they reached it.
	variables := []string{
		"PATH=/opt/bin:/bin", "spring.profiles.active=dev", `QUOTED="a, b" $c`,
		"ftp_proxy=http://proxy.test:21", "GOMEMLIMIT=no size",
	}
	if u.subject.SurveysImage {
		variables[len(variables)-1] = "GOMEMLIMIT=1GiB"
	}
	// What a checkpoint keeps of a file outside the workspace.
	saved := "saved\n"
	if u.subject.SavesOnlyWorkspace {
		saved = ""
	}
	config := imagetest.Config{
		Env: append(variables, "A13N_ENVD_PERMISSIONS=none", "A13N_ENVD_UNKNOWN=1"), WorkingDir: "/srv/app", User: "app:nogroup",
		Entrypoint: []string{"/bin/touch", "/tmp/ran"}, Volumes: map[string]struct{}{"/data": {}, "/workspace": {}}, StopSignal: "SIGWINCH",
		Healthcheck: &v1.HealthConfig{Test: []string{"CMD", "/bin/touch", "/tmp/ran"}, Interval: 1e7},
	}
	account := "1000:65534"
	if u.subject.HasOnlyRoot {
		account, config.User = "0:0", ""
	} else if u.subject.SurveysImage {
		account, config.User = "1000:1000", "app"
	}
	image := imagetest.Layout(u.t, imagetest.Image(u.t, config, imagetest.BusyBoxLayer(u.t), imagetest.Tar(u.t,
		imagetest.File("opt/bin/greet", "#!/bin/sh\necho hello\n", 0o755),
		imagetest.Directory("data", 0o777), imagetest.File("data/seed", "seed\n", 0o644),
		imagetest.Directory("workspace", 0o755), imagetest.File("workspace/given", "given\n", 0o644))))

	u.onEachNetwork(u.subject.Publish(u.t, image), func(u user, spec sandbox.Spec) {
		t, ctx := u.t, u.t.Context()
		check := func(s *sandbox.Sandbox, written string) {
			t.Helper()
			environment := u.exec(s, "env")
			require.Subset(t, strings.Split(environment, "\n"), variables)
			require.NotContains(t, environment, "A13N_ENVD_")
			require.Equal(t, "hello\n/srv/app\n"+account+"\ngiven\nseed\n"+written,
				u.sh(s, "greet; pwd; echo $(id -u):$(id -g); cat /workspace/* /data/*; test ! -e /tmp/ran; test -w . -a -w /workspace"))
		}
		s := u.create(spec, nil)
		check(s, "")
		u.sh(s, "echo saved >/data/written")
		u.checkpoint(s, "saved")
		u.sh(s, "echo later >/data/written")
		require.NoError(t, s.Rollback(ctx, "saved"))
		check(s, saved)
		if spec.Network != sandbox.NetworkNone {
			return
		}
		require.Equal(t, saved, u.exported(s)["/data/written"])
		twin, err := s.Fork(ctx, u.twin)
		require.NoError(t, err)
		check(twin, saved)
		require.NoError(t, twin.Reset(ctx, "", nil))
		check(twin, "")
	})
}

func debianRuns(u user) {
	s := u.create(offline(u.subject.Publish(u.t, imagetest.Debian(u.t))), nil)
	u.checkpoint(s, "whole")
	u.sh(s, "dpkg --remove --force-remove-essential hostname; test ! -e /usr/bin/hostname")
	require.NoError(u.t, s.Rollback(u.t.Context(), "whole"))
	require.Equal(u.t, sandbox.HostName(u.name)+"\nroot\n", u.sh(s, "hostname; id -un"))
}
