package packaging

import (
	"bytes"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"a13n-sandbox/image/imagetest"
	"a13n-sandbox/test/internal/harness"
)

const profile = "/etc/apparmor.d/a13n-sandbox"

// testAppArmor loads nothing into this machine's kernel.
func testAppArmor(t *testing.T, deb string) {
	c := startContainer(t, machineImage(t), "sleep", "600")
	c.install(deb)
	require.Contains(t, c.run("dpkg-query --showformat='${Recommends}' --show a13n-sandbox"), "uidmap")
	// Debian 12's parser, which lacks ABI 4.0, must still read all that is there.
	c.run("apparmor_parser --skip-kernel-load --skip-cache /etc/apparmor.d")

	// As after an upgrade to AppArmor 4, whose package has the directory that ours watches.
	c.run(`cd /usr/local/sbin; printf '#!/bin/sh\necho "$@" >>/calls\n' >apparmor_parser; chmod +x apparmor_parser; ln -s /bin/true aa-enabled
		dpkg-trigger --by-package apparmor --no-await /etc/apparmor.d/abi; dpkg --triggers-only --pending
		cmp /usr/share/a13n-sandbox/apparmor-profile ` + profile)
	require.Equal(t, "--replace --skip-cache "+profile, c.run("tail -n 1 /calls"))
	require.Equal(t, "--remove "+profile, c.run("dpkg --remove a13n-sandbox >/dev/null; test ! -e "+profile+"; tail -n 1 /calls"))
}

// testNative has a real login, with its own systemd.
func testNative(t *testing.T, deb string) {
	// A native sandbox needs pivot_root, a data directory that is on no overlay, and one /proc that nothing covers.
	c := bootSystemd(t, "--security-opt=seccomp=unconfined", "--security-opt=apparmor=unconfined", "--volume=/home")
	c.install(deb)
	give := exec.Command("docker", "exec", "--interactive", c.id, "sh", "-c", "cat >/busybox.tar")
	give.Stdin = bytes.NewReader(imagetest.BusyBoxLayer(t))
	output(t, give)
	c.run(`mount --mkdir --types proc proc /run/whole; useradd --create-home someone
		echo UserStopDelaySec=0 >>/etc/systemd/logind.conf; systemctl start systemd-logind systemd-user-sessions`)
	login := func(script string) string { return c.run("runuser --login someone --command '" + script + "'") }
	const (
		create = "a13n-sandbox create box --image tar:/busybox.tar --network none"
		scopes = "find /sys/fs/cgroup -name 'a13n-sandbox-*'"
	)

	require.Regexp(t, `(?m)^native_users +available`, login("a13n-sandbox doctor"))
	login(create + ` && a13n-sandbox exec box -- sh -c "echo kept >/dev/shm/file"`)
	require.Contains(t, c.run(scopes), "/user@1000.service/")
	harness.Until(t, "the login has ended", func() bool { return c.run("loginctl show-user someone --property=State --value") == "closing" })
	c.run("systemctl is-active user@1000.service")
	require.Equal(t, "kept\n1000", login(`a13n-sandbox exec box --user app -- id -u >uid && a13n-sandbox exec box -- cat /dev/shm/file && cat uid`), "it has run all along")
	login("a13n-sandbox delete --yes box")
	harness.Until(t, "the account has no process", func() bool { return c.run("find /proc -maxdepth 1 -user someone -ignore_readdir_race") == "" })

	// Root's limits come from the system's own systemd.
	asRoot := "XDG_DATA_HOME=/home/root systemd-run --quiet --scope "
	c.run(asRoot + create + " --memory 128m --pids 100; systemctl daemon-reload")
	require.Contains(t, c.run(scopes), "/system.slice/")
	require.Equal(t, "134217728 100", strings.Join(strings.Fields(c.run(asRoot+`a13n-sandbox exec box -- sh -c \
		'cd /sys/fs/cgroup; cat memory.max pids.max 2>/dev/null || cat memory/memory.limit_in_bytes pids/pids.max'`)), " "))
	c.run(asRoot + "a13n-sandbox delete --yes box")
	harness.Until(t, "no scope is left", func() bool { return c.run(scopes+" -ignore_readdir_race") == "" })
}
