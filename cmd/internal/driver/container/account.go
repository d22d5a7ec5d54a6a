package container

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	"a13n-sandbox/proto/nofollow"
)

// An account is a user's IDs.
type account struct{ uid, gid int }

func ownerOf(path string) (account, error) {
	reached, err := hostpath.Real(path)
	if err != nil {
		return account{}, err
	}
	stat, err := nofollow.Lstat(reached)
	return account{int(stat.UID), int(stat.GID)}, err
}

// giveWorkspace hands a preset's to the user of its one command. It works in the Session, since a preset can replace any program.
// It ignores the exit code: the daemon refuses an unknown user, and the copy of the project tells of a workspace that it cannot write.
func (p *place) giveWorkspace(ctx context.Context, session *client.Session) error {
	const script = `chown -- "$0" "$1" || sudo -n chown -- "$0" "$1"`
	_, err := session.Run(ctx, client.Argv("/bin/sh", "-c", script, p.Once.User, sandbox.Workspace), client.Streams{Stdout: io.Discard, Stderr: io.Discard})
	return err
}

// renumber is a Dockerfile that gives the account of commands, and its files, other IDs. For root it only moves the files.
// It edits /etc/passwd itself: usermod refuses an ID that is taken, and can make lastlog huge for a high one.
const renumber = `FROM %[1]s
RUN set -e; uid=%[2]d gid=%[3]d olduid=$A13N_ENVD_EXECUTION_UID oldgid=$A13N_ENVD_EXECUTION_GID; \
    if [ $uid != 0 ]; then \
      [ $uid = $olduid ] || sed -i -E "/^[^:]*:[^:]*:$uid:/d" /etc/passwd; \
      sed -i -E "s/^([^:]*:[^:]*):$olduid:[0-9]+:/\\1:$uid:$gid:/" /etc/passwd; \
    fi; \
    grep -q -E "^[^:]*:[^:]*:$gid:" /etc/group || sed -i -E "s/^([^:]*:[^:]*):$oldgid:/\\1:$gid:/" /etc/group; \
    find / -xdev -uid $olduid -exec chown -h $uid:$gid {} +
ENV A13N_ENVD_EXECUTION_UID=%[2]d A13N_ENVD_EXECUTION_GID=%[3]d
`

// homeAccount is who commands must be, in the container, to own the mounted home.
func (p *place) homeAccount(ctx context.Context) (account, error) {
	owner, err := ownerOf(p.HomeDirectory)
	if err != nil {
		return owner, fmt.Errorf("the home directory cannot be mounted: %w", err)
	}
	if owner.uid == os.Geteuid() {
		owner.gid = os.Getegid() // a home may belong to a web server's group
	}
	info, err := p.driver.engine.Info(ctx)
	if err == nil && info.Rootless {
		return account{}, nil
	}
	return owner, err
}

// forHome returns an image like base whose commands can use the mounted home, and builds it unless the engine has it.
func (p *place) forHome(ctx context.Context, base string) (string, error) {
	// The engines for macOS and Windows show shared files as any account's own.
	if p.Home == sandbox.HomeNone || runtime.GOOS != "linux" {
		return base, nil
	}
	owner, err := p.homeAccount(ctx)
	if err != nil {
		return "", err
	}
	found, err := p.driver.inspectImage(ctx, base)
	if err != nil {
		return "", err
	}
	if env := found.Config.Env; slices.Contains(env, fmt.Sprint("A13N_ENVD_EXECUTION_UID=", owner.uid)) && slices.Contains(env, fmt.Sprint("A13N_ENVD_EXECUTION_GID=", owner.gid)) {
		return base, nil
	}
	dockerfile := fmt.Sprintf(renumber, base, owner.uid, owner.gid)
	hash := sha256.Sum256([]byte(found.ID + dockerfile))
	name := fmt.Sprintf("a13n-sandbox-preset:%x", hash[:10])
	if _, err := p.driver.inspectImage(ctx, name); err == nil {
		return name, nil
	}
	directory, err := os.MkdirTemp("", "a13n-account-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(directory)
	if err := os.WriteFile(filepath.Join(directory, "Dockerfile"), []byte(dockerfile), 0o600); err != nil {
		return "", err
	}
	if _, err := p.driver.engine.Run(ctx, "build", "--quiet", "--force-rm", "--network=none", "--tag="+name, directory); err != nil {
		return "", fmt.Errorf("give the sandbox's account the IDs %d:%d of the home directory: %w", owner.uid, owner.gid, err)
	}
	return name, nil
}
