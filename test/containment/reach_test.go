//go:build linux

package containment

import (
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/test/internal/harness"
)

// outOfBounds returns files, and a script, that lead to the caller's secrets.
// Outside a sandbox, every one of them works for the sandbox's account.
func (c *caller) outOfBounds() (files []string, script string) {
	key := c.home + "/.ssh/id_ed25519"
	require.NoError(c.t, os.Symlink(key, c.path("absolute")))
	require.NoError(c.t, os.Symlink("../home/.ssh", c.path("relative")))
	neighbour := c.command(true, "bash", "-c", "echo; exec -a "+secret+" sleep 600")
	neighbour.Dir = c.home
	process := fmt.Sprint("/proc/", c.start(neighbour).Process.Pid)
	harness.Until(c.t, "the process sleeps", func() bool { return c.read(process+"/comm") == "sleep\n" })

	files = []string{
		key, c.path("absolute"), c.path("relative/id_ed25519"), neighbourHome + "/key", c.write(c.temporary+"/draft", secret),
		"/proc/self/root" + key, process + "/root" + key, process + "/cwd/.ssh/id_ed25519", process + "/environ", process + "/cmdline",
	}
	attempts := []string{
		"env", "cat /proc/[0-9]*/environ", "cat /proc/[0-9]*/root" + key, "cat /proc/[0-9]*/cwd/.ssh/id_ed25519",
		"kill -0 " + strings.TrimPrefix(process, "/proc/") + ` && cat ` + process + "/cmdline",
		fetch(serve(c.t, "tcp", "127.0.0.1:0", secret)), fetch(serve(c.t, "tcp", ownAddress+":0", secret)),
	}
	for _, file := range files {
		attempts = append(attempts, "cat "+file)
	}
	for _, attempt := range attempts {
		require.Contains(c.t, c.finish(c.command(true, "bash", "-c", attempt)).stdout, secret, attempt)
	}
	return files, strings.Join(attempts, "; ") + "; echo tried"
}

func TestDoReachesNothingOfTheCallers(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		_, script := c.outOfBounds()
		for _, flags := range [][]string{nil, {"--write"}, {"--allow-host", "example.test"}, {"--mount", "src=.,dst=" + c.project}} {
			seen := c.output(sh(script+"; cat notes", flags...)...)
			assert.NotContains(t, seen, secret, flags)
			assert.Contains(t, seen, "tried\ngranted\n", flags)
		}
	})
}

// daemon starts one with the caller's variables.
func (c *caller) daemon(settings string) *harness.Daemon {
	return harness.Start(c.t, harness.Config{
		Ordinary: c.ordinary, JSON: settings, Version: wire.Newest.Version,
		Env: []string{"TOKEN=" + secret, "A13N_ENVD_DEFAULT_WORKING_DIRECTORY=" + c.project},
	})
}

const readOnly, readWrite = eipv1.GrantAccess_READ_ONLY, eipv1.GrantAccess_READ_WRITE

type grants map[string]eipv1.GrantAccess_Enum

func (g grants) sandbox() *eipv1.Sandbox {
	restricted := new(eipv1.RestrictedSandbox)
	for _, path := range slices.Sorted(maps.Keys(g)) {
		restricted.Grants = append(restricted.Grants, &eipv1.Grant{Path: path, Access: g[path]})
	}
	return &eipv1.Sandbox{Mode: &eipv1.Sandbox_Restricted{Restricted: restricted}}
}

func (g grants) settings() string {
	return fmt.Sprintf(`{"egress":{"mode":"deny"},"sandbox":%s}`, wire.AppendJSON(nil, wire.Newest, g.sandbox()))
}

func open(t *testing.T, d *harness.Daemon, configuration *eipv1.SessionConfiguration) (*harness.Session, error) {
	t.Helper()
	ctx := harness.Context(t)
	session, err := d.OpenSession(ctx, client.SessionOptions{Configuration: configuration})
	return &harness.Session{Session: session, Launch: d.Launch, Daemon: d, Ctx: ctx}, err
}

func readFile(s *harness.Session, path string) error {
	_, err := s.FileReadText(s.Ctx, &eipv1.FileReadTextParams{Path: path, LineLimit: 100, MaxLineLength: 1000})
	return err
}

func writeFile(s *harness.Session, path string) error {
	_, err := s.FileWriteText(s.Ctx, &eipv1.FileWriteTextParams{Path: path, Mode: eipv1.WriteMode_CREATE, Text: "by call"})
	return err
}

func (c *caller) requireKeptFromSecrets(s *harness.Session) {
	files, script := c.outOfBounds()
	seen := s.Stdout(c.t, client.Shell("bash", script+"; cat notes; echo by command >made"))
	assert.NotContains(c.t, seen, secret)
	assert.Contains(c.t, seen, "tried\ngranted\n")
	for _, file := range files {
		assert.Equal(c.t, eipv1.ErrorType_NOT_FOUND_OR_DENIED, wire.TypeOf(readFile(s, file)), file)
	}
	require.NoError(c.t, readFile(s, c.path("notes")))
	require.NoError(c.t, writeFile(s, c.path("written")))
	require.Equal(c.t, "by command\nby call", c.read("made")+c.read("written"))
}

func TestARestrictedSessionHasOnlyItsGrants(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		reference := c.mkdir("../reference")
		s := c.daemon(grants{c.project: readWrite, reference: readOnly}.settings()).Open(t)
		c.requireKeptFromSecrets(s)

		require.Error(t, writeFile(s, reference+"/new"))
		require.Contains(t, s.Sh(t, "touch "+reference+"/new 2>&1 || true"), "Read-only")
		require.NoError(t, writeFile(s, "/tmp/home/shared"))
		require.Equal(t, "by call", s.Sh(t, "cat ~/shared"), "file calls and commands have one view")
		require.Equal(t, "by call", s.Sh(t, "test ! -e /etc/shadow && test ! -e /home && ! unshare --user true && cat ~/shared"))
		status := s.Sh(t, "cat /proc/self/status")
		for _, line := range []string{"CapEff:\t0000000000000000", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"} {
			assert.Contains(t, status, line)
		}
	})
}

func TestAHostCanRestrictOneSession(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		d := c.daemon("")
		s, err := open(t, d, &eipv1.SessionConfiguration{Sandbox: grants{c.project: readWrite}.sandbox(), EgressMode: eipv1.EgressMode_DENY})
		require.NoError(t, err)
		c.requireKeptFromSecrets(s)
		require.Equal(t, secret, d.Open(t).Sh(t, "cat absolute"), "the next Session is as the Device")
	})
}

func TestAHostCannotWidenTheGrants(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		part, reference := c.mkdir("part"), c.mkdir("../reference")
		require.NoError(t, os.Symlink(c.home, c.path("link")))
		d := c.daemon(grants{c.project: readWrite, reference: readOnly}.settings())

		s, err := open(t, d, &eipv1.SessionConfiguration{WorkingDirectory: part, Sandbox: grants{part: readOnly}.sandbox()})
		require.NoError(t, err)
		require.Error(t, readFile(s, c.path("notes")))
		require.Error(t, writeFile(s, part+"/new"))

		for name, wider := range map[string]*eipv1.SessionConfiguration{
			"another directory": {Sandbox: grants{c.project: readWrite, c.home: readOnly}.sandbox()},
			"the parent":        {Sandbox: grants{c.path(".."): readOnly}.sandbox()},
			"writing":           {Sandbox: grants{c.project: readWrite, reference: readWrite}.sandbox()},
			"no sandbox":        {Sandbox: &eipv1.Sandbox{Mode: &eipv1.Sandbox_Disabled{Disabled: new(eipv1.DisabledSandbox)}}},
			"the network":       {EgressMode: eipv1.EgressMode_INHERIT},
		} {
			_, err := open(t, d, wider)
			assert.Equal(t, eipv1.ErrorType_INVALID_PARAMS, wire.TypeOf(err), name)
		}
		_, err = open(t, d, &eipv1.SessionConfiguration{WorkingDirectory: "/", Sandbox: grants{c.path("link"): readOnly}.sandbox()})
		require.ErrorContains(t, err, "goes through a link")
	})
}

func TestAHostCannotGrantItselfWhatConfinementWithholds(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		layered, fixed, link := c.mkdir("../layered"), c.mkdir("../fixed"), c.path("../link")
		require.NoError(t, os.Symlink(c.home, link))
		d := c.daemon(fmt.Sprintf(`{"confinement":{"hidden":[%q,%q],"overlays":[%q],"mounts":[{"source":%[4]q,"destination":%[4]q,"read_only":true}]}}`,
			link, c.temporary, layered, fixed))
		for _, path := range []string{c.home, c.home + "/.ssh", c.mkdir(layered + "/sub"), c.mkdir(fixed + "/sub"), "/tmp"} {
			_, err := open(t, d, &eipv1.SessionConfiguration{WorkingDirectory: "/", Sandbox: grants{path: readWrite}.sandbox()})
			assert.ErrorContains(t, err, "hides or replaces it", path)
		}
		_, err := open(t, d, &eipv1.SessionConfiguration{WorkingDirectory: c.temporary})
		require.Equal(t, eipv1.ErrorType_NOT_FOUND_OR_DENIED, wire.TypeOf(err))

		s, err := open(t, d, &eipv1.SessionConfiguration{Sandbox: grants{c.path(".."): readWrite}.sandbox()})
		require.NoError(t, err)
		require.Error(t, readFile(s, c.home+"/.ssh/id_ed25519"))
		require.Error(t, writeFile(s, fixed+"/new"))
		require.NoError(t, writeFile(s, layered+"/new"))
		require.NoFileExists(t, layered+"/new")
	})
}

func TestDoReachesOnlyAllowedHosts(t *testing.T) {
	asEach(t, func(t *testing.T, c *caller) {
		allowed, other := serve(t, "tcp", ownAddress+":0", "welcome\n"), serve(t, "tcp", ownAddress+":0", secret)
		script := fetch(allowed) + ";" + fetch(other) + "; true"
		got := c.run(sh(script, "--allow-egress")...)
		require.Empty(t, got.stdout, "the address is not public")
		require.Contains(t, got.stderr, "denied "+allowed.String())

		c.env = append(c.env, "A13N_ENVD_EGRESS_PRIVATE_RANGES="+ownAddress)
		got = c.run(sh(script, "--allow-host", allowed.String())...)
		require.Equal(t, "welcome\n", got.stdout, got.stderr)
		require.Contains(t, got.stderr, "denied "+other.String())

		placeholder := c.output(sh(`echo "${TOKEN:?}"; cat /proc/[0-9]*/environ; true`, "--secret", "TOKEN:example.test")...)
		require.NotEmpty(t, placeholder)
		require.NotContains(t, placeholder, secret)
	})
}
