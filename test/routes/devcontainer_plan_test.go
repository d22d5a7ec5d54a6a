//go:build linux

package routes

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
)

const configFile = ".devcontainer/devcontainer.json"

func TestThePlanNamesEachPrivilege(t *testing.T) {
	d := newDeveloper(t, "")
	d.env = append(d.env, "API_KEY=never-shown", "A13N_SANDBOX_YES=")
	d.write(".devcontainer/own/devcontainer-feature.json", `{"id": "own", "capAdd": ["NET_ADMIN"]}`)
	d.write(configFile, "\ufeff{ // saved on Windows\r\n"+`"image": "a", // and on an old Mac`+"\r"+`"privileged": true, "Privileged": false,
		"capAdd": ["SYS_PTRACE"], "securityOpt": ["seccomp=unconfined"], "runArgs": ["--pid=host", "-e", "BARE"],
		"mounts": ["source=${localEnv:HOME}/.gitconfig,target=/g,type=bind", {"source": "/var/run/docker.sock", "target": "/d\u001b[2J\nx"}],
		"remoteEnv": {"KEY": "${localEnv:API_KEY}"}, "initializeCommand": ["touch", "ran"], "features": {"registry.test/git:1": {}, "./own": {}},
	} // the end`)
	question := d.finish(d.sh("true"))
	require.Equal(t, 2, question.code, question.stderr)
	for _, shown := range []string{d.output(d.sh("true", "--dry-run")), question.stderr} {
		for _, row := range []string{
			`privileged +true`, `capAdd +SYS_PTRACE`, `securityOpt +seccomp=unconfined`, `runArgs +--pid=host`, `mounts +\S+/.gitconfig`,
			`mounts +source=/var/run/docker.sock target="/d\\x1b\[2J\\nx"`, `Docker socket `, `your variables +API_KEY BARE HOME\n`,
			`initializeCommand +runs on this machine, as you: touch ran`, `feature +registry.test/git:1`, `feature +./own: capAdd NET_ADMIN`,
		} {
			require.Regexp(t, "\n"+row, shown)
		}
		require.NotContains(t, shown, "never-shown")
	}

	d.write(configFile, `{"image": "a", "privileged": false}`)
	require.NotRegexp(t, `\n(privileged|mounts|Docker socket|your variables) `, d.output(d.sh("true", "--dry-run")))

	d.write(configFile, `{"dockerComposeFile": ["compose.yml"], "service": "app"}`)
	d.write(".devcontainer/compose.yml", `services:
  app: &base {image: a, privileged: true, environment: [BARE, "KEY=${API_KEY}", "PRICE=$$NONE"]}
  database: {<<: *base, network_mode: host, volumes: ["/:/host"]}`)
	shown := d.output(d.sh("true", "--dry-run"))
	for _, fact := range []string{"app: privileged true", "database: privileged true", "database: network_mode host", "database: volumes /:/host", " API_KEY BARE\n"} {
		require.Contains(t, shown, fact)
	}
}

func TestThePlanRefusesWhatTheRunWould(t *testing.T) {
	d := newDeveloper(t, "")
	d.write(".devcontainer/compose.yml", "services: {app: {image: a}}")
	for content, cause := range map[string]string{
		`{"image": "a"`: "line 2", `[]`: "JSON object", `{}`: "needs one of image", "\xff\xfe{\x00}\x00": "UTF-16",
		`{"image": "a", "runArgs": "--privileged"}`:                "runArgs must be a list",
		`{"build": {"dockerfile": "Missing"}}`:                     "Missing",
		`{"image": "a", "features": {"./missing": {}}}`:            "./missing",
		`{"dockerComposeFile": "missing.yml", "service": "app"}`:   "missing.yml",
		`{"dockerComposeFile": "compose.yml", "service": "other"}`: `no service "other"`,
	} {
		d.write(configFile, content)
		d.fails(d.sh("true", "--dry-run"), 125, "devcontainer.json", cause)
		d.fails(d.sh("true"), 125, "devcontainer.json", cause)
	}
}

// One container serves several checks, since each takes seconds.
func TestTheChosenDevContainerGivesItsVariablesAndAllOutput(t *testing.T) {
	d := newDeveloper(t, fmt.Sprintf(`"image": %q, "containerEnv": {"spring.profiles.active": "dev"}, "remoteEnv": {"a-b": "it's $x\n\\"}`, image))
	require.NoError(t, os.Mkdir(d.path(".devcontainer/cuda"), 0o755))
	require.NoError(t, os.Rename(d.path(configFile), d.path(".devcontainer/cuda/devcontainer.json")))
	d.write(".devcontainer/cpu/devcontainer.json", `{}`)
	d.fails(d.sh("true"), 125, "cpu cuda", "--devcontainer")
	d.fails(d.sh("true", "--devcontainer=tpu"), 125, `"tpu"`, `"cpu" "cuda"`)
	d.fails(d.do("untrusted", "--devcontainer=cuda", "--", "true"), 125, "no dev container to choose")

	require.Equal(t, "dev\nit's $x\n\\\nown\n", d.output(d.do("project_reproducibility", "--devcontainer=cuda", "-e", "my.own=own", "--", "bash", "-c",
		`exec > >(sleep 3; cat); sleep 1000 & printenv spring.profiles.active a-b my.own; ! env | grep A13N_SANDBOX_VALUE`)))
}

func TestADevContainersTerminalIsKnownAndShowsAllOutput(t *testing.T) {
	d := newDeveloper(t, "")
	d.env = append(d.env, "TERM=xterm-unheard-of", "COLORTERM=truecolor")
	term := d.onTerminal(d.do("project_reproducibility", "--tty", "--", "bash", "-c", `exec > >(sleep 0.5; cat); echo "got $TERM $COLORTERM"`))
	require.NoError(t, term.cmd.Wait(), term.screen)
	term.await("got xterm-256color truecolor")
}

func TestARunWritesNoLockFileAndKeepsToTheProjectsOwn(t *testing.T) {
	d := newDeveloper(t, fmt.Sprintf(`"image": %q, "features": {"./own": {}}`, image))
	d.write(".devcontainer/own/devcontainer-feature.json", `{"id": "own", "version": "1.0.0"}`)
	d.write(".devcontainer/own/install.sh", "#!/bin/sh\n")
	// The CLI settles the lock file before it builds, so the test spares itself the build.
	engine := d.write(d.home+"/docker", "#!/bin/sh\ncase \" $* \" in *' build '*) echo reached the build >&2; exit 1; esac\nexec docker \"$@\"\n")
	require.NoError(t, os.Chmod(engine, 0o755))
	d.env = append(d.env, "A13N_SANDBOX_ENGINE="+engine)
	const lockFile, stale = ".devcontainer/devcontainer-lock.json", `{"features": {"registry.test/gone:1": {"version": "1.0.0"}}}`

	d.fails(d.sh("true"), 125, "reached the build")
	require.NoFileExists(t, d.path(lockFile))

	d.write(lockFile, stale)
	d.fails(d.sh("true"), 125, "devcontainer upgrade")
	kept, err := os.ReadFile(d.path(lockFile))
	require.NoError(t, err)
	require.Equal(t, stale, string(kept))

	d.write(lockFile, `{"features": {}}`)
	d.fails(d.sh("true"), 125, "reached the build")
}
