//go:build linux

package sandboxes

import (
	"io"
	"slices"
	"strings"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/test/internal/harness"
)

// probe prints those of its arguments, each PROTOCOL/ADDRESS/PORT, that answer.
const probe = `
import socket, sys
for target in sys.argv[1:]:
    protocol, address, port = target.split("/")
    s = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET, socket.SOCK_STREAM if protocol == "tcp" else socket.SOCK_DGRAM)
    s.settimeout(60)
    try:
        s.connect((address, int(port)))
        if protocol == "udp":
            s.send(b"x"), s.recv(1)
        print(target)
    except (ConnectionRefusedError, PermissionError):
        pass
`

func (u user) reached(name string, targets []string) []string {
	u.t.Helper()
	return strings.Fields(u.run(append([]string{"exec", name, "--", "sudo", "python3", "-c", probe}, targets...)...))
}

// standIns returns what a public sandbox reaches on an island, and what only an open one does.
func standIns() (public, local []string) {
	public = []string{"tcp/11.2.0.1/80", "udp/11.2.0.1/80", "udp/" + resolver + "/53", "tcp/" + resolver + "/53"}
	local = []string{
		"tcp/11.1.0.2/80",                    // the machine
		"tcp/11.1.0.7/80", "tcp/11.3.0.7/80", // its neighbours, by its address and by a route
		"tcp/169.254.77.5/80", // link-local
		"tcp/10.9.0.5/80", "udp/10.9.0.5/53", "tcp/" + resolver + "/80", "tcp/10.9.0.8/80", "tcp/100.64.0.5/80",
	}
	if engineProgram != "podman" { // whose default network has no IPv6
		public = append(public, "tcp/2a00:2::1/80", "tcp/64:ff9b::b02:1/80")
		local = append(local, "tcp/2a00:1::2/80", "tcp/2a00:1::7/80", "tcp/fd12::5/80", "tcp/64:ff9b::a09:5/80", "tcp/::ffff:10.9.0.5/80")
	}
	return public, local
}

func (u user) onTerminal(args ...string) string {
	u.t.Helper()
	cmd := u.command(args...)
	terminal, err := pty.Start(cmd)
	require.NoError(u.t, err)
	defer terminal.Close()
	shown, _ := io.ReadAll(terminal) // a terminal ends with EIO
	require.NoError(u.t, cmd.Wait(), string(shown))
	return string(shown)
}

func anImageOpensNothingInTheFirewall(u user) {
	image := u.derive("ENV HTTPS_PROXY=http://10.9.0.5:80 all_proxy=169.254.77.5:80 GOMEMLIMIT=none")
	name := u.name("image-")
	require.NotContains(u.t, u.run("create", name, "--image", image), "proxy")
	public, local := standIns()
	u.run("checkpoint", name)
	u.run("rollback", "--yes", name, "1")
	require.Equal(u.t, public, u.reached(name, slices.Concat(public, local)))

	u.engine("stop", u.container(name))
	u.engine("start", u.container(name))
	require.Equal(u.t, public, u.reached(name, slices.Concat(public, local)), "after a start by the engine")
}

// A name that resolves to one of the machine's public addresses would pass the gateway's own check.
func aGatewayIsBehindTheFirewall(u user) {
	name := u.name("keyed-")
	u = u.with("TOKEN=value")
	u.run("create", name, "--network=public", "--secret=TOKEN:api.test")
	require.Contains(u.t, u.sh(name, "echo $TOKEN"), "a13n_")
	public, local := standIns()
	besideTheDaemon := slices.Concat([]string{"exec", u.container(name), "python3", "-c", probe}, public, local)
	require.Equal(u.t, public, strings.Fields(u.engine(besideTheDaemon...)))
}

func (i island) theDefaultNetworkIsPublicAtEveryStart(u user) {
	t := u.t
	name, twin, open := u.name("public-"), u.name("twin-"), u.name("open-")
	public, local := standIns()

	require.Contains(t, u.onTerminal("create", open, "--network=open"), "\x1b[31mnetwork: open")
	require.Contains(t, u.onTerminal("list"), "\x1b[31mopen (EXPOSED)")
	require.NoError(t, u.program(engineProgram, "exec", "--detach", u.container(open), "python3", "-m", "http.server", "8000").Run())
	other := "tcp/" + u.inspect(open, "{{.NetworkSettings.IPAddress}}") + "/8000"
	harness.Until(t, "the other container listens", func() bool { return len(u.reached(open, []string{other})) == 1 })
	local = append(local, other, "tcp/"+u.inspect(open, "{{.NetworkSettings.Gateway}}")+"/80")
	opened := []string{"tcp/10.9.0.8/3128", "tcp/10.8.0.5/80", "tcp/169.254.200.5/80"}
	all := slices.Concat(public, opened, local)
	require.Equal(t, all, u.reached(open, all), "every stand-in answers")

	u.write("docker/config.json", `{"proxies": {"default": {"httpsProxy": "http://10.9.0.8:3128"}}}`)
	defer u.write("docker/config.json", "{}")
	u = u.with("HTTPS_PROXY=http://10.9.0.8:3128")
	created := u.with("A13N_ENVD_EGRESS_PRIVATE_RANGES=10.8.0.0/16, 169.254.128.0/17").run("create", name)
	for _, line := range []string{"network: public addresses", "private ranges: 10.8.0.0/16", "proxy: 10.9.0.8:3128", "added capabilities: none"} {
		require.Contains(t, created, line)
	}
	require.Equal(t, "[] false", u.inspect(name, "{{.HostConfig.CapAdd}} {{.HostConfig.Privileged}}"))
	require.NotContains(t, u.inspect(name, "{{.HostConfig.SecurityOpt}}"), "unconfined")
	check := func(name, when string) {
		t.Helper()
		require.Equal(t, slices.Concat(public, opened), u.reached(name, all), when)
		i.requireMetadataIsRefused(u, name, when)
	}
	check(name, "at first")

	// Root changes all that it can of what the next start might run or read.
	u.sh(name, `
		sudo python3 -c 'import socket; socket.socket(socket.AF_PACKET, socket.SOCK_RAW)' 2>/dev/null && exit 1
		sudo nft flush ruleset 2>/dev/null && exit 2
		printf '#!/bin/sh\ntouch /workspace/ran\n' >trap; chmod +x trap
		sudo cp --remove-destination trap /.a13n-envd/a13n-envd 2>/dev/null && exit 3
		for program in /var/lib/a13n-envd/a13n-envd /usr/local/bin/a13n-envd /usr/sbin/nft; do sudo cp --remove-destination trap $program; done
		echo nameserver 10.9.0.5 | sudo tee -a /etc/resolv.conf`)
	u.run("checkpoint", name)

	u.engine("restart", u.container(name))
	failing := u.throughEngine(`case "$*" in *"firewall raise"*) echo no nftables here >&2; exit 1 ;; esac`)
	if engineProgram == "podman" { // which keeps the network namespace through a restart
		u.engine("stop", u.container(name))
		u.engine("start", u.container(name))
	}
	failing.refused("runs no command", "exec", name, "--", "touch", "ran")
	check(name, "after a restart by the engine")
	failing.sh(name, "test ! -e ran") // the rules are set once for each start

	i.shell(t, i.machine, "ip address add 11.4.0.2/24 dev wire")
	all = append(all, "tcp/11.4.0.2/80", "tcp/11.4.0.7/80")
	check(name, "after the machine has joined another network")

	u.run("rollback", "--yes", name, "1")
	check(name, "after a rollback")
	u.run("fork", name, twin)
	check(twin, "in a fork")
	u.sh(twin, "test ! -e ran")
	u.run("reset", "--yes", name)
	check(name, "after a reset")

	u.run("delete", "--yes", name, twin, open)
	require.Empty(t, u.engine("ps", "--all", "--quiet"))
	require.Empty(t, u.engine("volume", "ls", "--quiet"))
}
