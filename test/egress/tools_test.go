//go:build linux

package egress

import (
	"cmp"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/test/internal/harness"
)

// withPython makes Python 3.13 the Sessions' python3, wherever it is installed.
func withPython(t *testing.T) harness.Config {
	t.Helper()
	prefix, err := output(cmp.Or(os.Getenv("PYTHON"), "python3.13"), "-c", "import pip, sys; assert sys.version_info >= (3, 13); print(sys.base_prefix)")
	if err != nil {
		harness.Lacks(t, "Python 3.13 with pip, named by PYTHON")
	}
	return harness.Config{
		JSON: fmt.Sprintf(`{"confinement": {"mounts": [{"source": %q, "destination": "/tmp/python", "read_only": true}]}}`, prefix),
		Env:  []string{"PATH=/tmp/python/bin:/usr/bin:/bin"},
	}
}

// aptGet keeps clear of the machine's own settings and packages.
const aptGet = `mkdir -p etc/apt/apt.conf.d var/lib/apt/lists/partial var/cache/apt; touch status
	echo "deb [trusted=yes] http://$HOST/apt ./" >etc/apt/sources.list
	echo "Dir \"$PWD\"; Dir::State::status \"$PWD/status\";" >config; export APT_CONFIG=$PWD/config
	apt-get -qq update >&2; apt-get -qq download greeting >&2; dpkg-deb --fsys-tarfile greeting*.deb | tar -xO`

func TestUnmodifiedToolsObeyThePolicy(t *testing.T) {
	begin(t)
	for _, tool := range []struct {
		name, program string
		shipped       bool
		script        string // gets hello from $HOST
	}{
		{"curl", "curl", true, `curl -fsS https://$HOST/hello/`},
		{"git", "git", true, `git clone -q https://$HOST/git/repo; cat repo/greeting`},
		{"pip", "python3", true, `python3 -m pip install -q --retries 0 --disable-pip-version-check --index-url https://$HOST/pip --target . greeting
			python3 greeting.py`},
		{"npm", "npm", false, `npm install --no-audit --fetch-retries=0 --no-update-notifier --registry https://$HOST/npm greeting @scope/greeting >&2
			grep -o hello node_modules/greeting/package.json`},
		{"apt-get", "apt-get", true, aptGet},
		{"ssh", "ssh", true, `ssh -n -F none -o StrictHostKeyChecking=no -o UserKnownHostsFile=known $HOST greet`},
		{"Python", "python3", true, `python3 -c "import urllib.request as r; print(r.urlopen('https://$HOST/hello/').read().decode())"`},
		{"Node.js", "node", false, `node -e "fetch('https://$HOST/hello/').then(r => r.text()).then(console.log)"`},
		{"Go", "go", false, `$OLDPWD/fetch https://$HOST/hello/`},
	} {
		t.Run(tool.name, func(t *testing.T) {
			t.Parallel()
			sites := []site{bare}
			if tool.shipped {
				sites = append(sites, image)
			}
			at(t, sites, func(t *testing.T, site site) {
				var config harness.Config
				if site == bare && tool.program == "python3" {
					config = withPython(t)
				} else if site == bare {
					need(t, tool.program)
				}
				config.Env = append(config.Env, "A13N_ENVD_EGRESS_REACH=public")
				d := site.start(t, config)
				if tool.program == "go" {
					_, err := output("go", "build", "-buildvcs=false", "-o", d.launch.Path("fetch"), "./fetch")
					require.NoError(t, err)
				}
				policy := usual()
				policy.ExtraRules = downloadsFrom(ruledHost)
				s := d.open(t, policy)
				against := func(host string) string {
					return fmt.Sprintf(`cd "$(mktemp -d)"; export HOME=$PWD; HOST=%s; %s`, host, tool.script)
				}
				require.Equal(t, "hello", s.sh(t, against(plainHost)))
				require.Equal(t, "hello", s.sh(t, against(boundHost)))
				if tool.program != "ssh" {
					require.Equal(t, "hello", s.sh(t, against(ruledHost)))
				}
				require.Empty(t, s.denials(t))
				s.fails(t, against(deniedHost))
				require.Contains(t, s.denials(t), "DNS no.test:0 not in the allow-list", "it fails at the lookup, and waits for nothing")
				if site == bare { // as in a native sandbox
					public := &eipv1.EgressPolicy{Destinations: &eipv1.EgressDestinations{Mode: &eipv1.EgressDestinations_Public{Public: new(eipv1.PublicDestinations)}}}
					require.Equal(t, "hello", d.open(t, public).sh(t, against(plainHost)))
				}
			})
		})
	}
}

func TestGitClonesAndPushesWithATokenThatItNeverSees(t *testing.T) {
	begin(t, "git")
	at(t, []site{bare, image}, func(t *testing.T, site site) {
		s, branch := site.start(t, harness.Config{}).open(t, usual()), mark()
		pushed := s.sh(t, `export HOME=/tmp; git clone -q "https://bot:$TOK@bound.test/private/repo"; cd repo
			git -c user.name=test -c user.email=test@example.com commit -q --allow-empty -m Push
			git push -q origin HEAD:refs/heads/`+branch+`; git rev-parse HEAD`)
		arrived, err := output("git", "-C", world.Path("repo"), "rev-parse", branch)
		require.NoError(t, err)
		require.Equal(t, pushed, arrived)
		s.fails(t, `GIT_TERMINAL_PROMPT=0 git ls-remote "https://bot:$TOK@plain.test/private/repo"`)
	})
}

func TestSudoInstallsAPackage(t *testing.T) {
	begin(t)
	s := image.start(t, harness.Config{}).open(t, usual())
	require.Equal(t, "0\nhello", s.sh(t, `sudo id -u; sudo rm -f /etc/apt/sources.list.d/*
		echo 'deb [trusted=yes] http://plain.test/apt ./' | sudo tee /etc/apt/sources.list >&2
		sudo apt-get update >&2; sudo apt-get install --yes greeting >&2; cat /greeting`))
}

func TestSudoAndAptTrustTheSessionsCA(t *testing.T) {
	begin(t)
	s := image.start(t, harness.Config{}).open(t, usual())
	require.Equal(t, "hello\nhello", s.sh(t, `sudo visudo -c >&2; sudo curl -fsS https://bound.test/hello/; sudo rm -f /etc/apt/sources.list.d/*
		echo 'deb [trusted=yes] https://bound.test/apt ./' | sudo tee /etc/apt/sources.list >&2
		sudo apt-get update --error-on=any >&2; sudo apt-get install --yes greeting >&2; cat /greeting`))
}

func TestJavaAndWgetTrustTheSessionsCA(t *testing.T) {
	begin(t, "java", "wget")
	s := rootless.start(t, harness.Config{}).open(t, usual())
	require.Equal(t, "hello\nhello\nhello", s.sh(t, `cd /tmp; wget -qO- https://bound.test/hello/
		echo 'class A { public static void main(String[] urls) throws Exception {
			for (var url : urls) new java.net.URL(url).openStream().transferTo(System.out); } }' >A.java
		java -XX:TieredStopAtLevel=1 A.java https://bound.test/hello/ https://plain.test/hello/`))
}

func TestAllowedNamesResolveAndDeniedOnesNeverLeave(t *testing.T) {
	begin(t, "getent")
	at(t, everywhere, func(t *testing.T, site site) {
		d, word := site.start(t, harness.Config{}), mark()
		s := d.open(t, usual())
		require.NotContains(t, strings.ToLower(s.sh(t, "env")), "proxy")
		require.Contains(t, s.sh(t, "getent hosts plain.test"), plainHost)
		require.Equal(t, "hello\nhello", s.sh(t, `curl -fsS --noproxy '*' https://plain.test/hello/ https://bound.test/hello/`))

		lookUp := "getent hosts " + word + ".no.test"
		s.fails(t, lookUp)
		require.Empty(t, world.HeardOf(word))
		d.open(t, nil).sh(t, lookUp)
		require.NotEmpty(t, world.HeardOf(word), "without a policy it does leave")
	})
}

func TestInterceptionLeavesBodiesWholeAndPrompt(t *testing.T) {
	begin(t)
	s := bare.start(t, harness.Config{}).open(t, usual())
	sum := s.sh(t, "head -c 2097152 /dev/urandom | gzip >body; sha256sum <body")
	for _, version := range []string{"1.1", "2"} {
		curl := "curl -fsSN --http" + version
		require.Equal(t, sum+"\n"+version, s.sh(t, curl+" -w '%{http_version}' -H 'Content-Encoding: gzip' --data-binary @body https://bound.test/sum"))
		// The origin sends an event only when the one before has arrived.
		require.Equal(t, "0123456789", s.sh(t, curl+` https://bound.test/events |
			while read -r _ n; do [ -z "$n" ] || { printf $n; curl -fsS http://plain.test/next; }; done`))
	}
}

func TestMintedCertificatesPassStrictChecks(t *testing.T) {
	begin(t, "openssl")
	s := bare.start(t, harness.Config{}).open(t, usual())
	s.sh(t, "for host in plain bound; do openssl s_client -connect $host.test:443 </dev/null | openssl x509 >$host.pem; done")
	require.Equal(t, "bound.pem: OK", s.sh(t, `openssl verify -x509_strict -purpose sslserver -verify_hostname bound.test -CAfile "$SSL_CERT_FILE" bound.pem`))

	byTheOrigin := "openssl verify -CAfile " + world.Path("ca.pem")
	s.fails(t, byTheOrigin+" bound.pem")
	s.sh(t, byTheOrigin+" plain.pem") // with no secret, nothing is intercepted
}
