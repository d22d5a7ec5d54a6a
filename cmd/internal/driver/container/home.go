package container

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/login"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
)

// dataInHome returns the directory of the user's saved logins and other sandboxes, and its name in the home mount, if that has it.
func (p *place) dataInHome() (data, name string, isWithin bool) {
	data, err := hostpath.Data()
	if err != nil || p.Home == sandbox.HomeNone {
		return "", "", false
	}
	home, _ := hostpath.Follow(p.HomeDirectory)
	data, _ = hostpath.Follow(data)
	name, isWithin = subpath.Name(home, data)
	return data, name, isWithin
}

// hideDataFlags cover that directory. Even through a read-only mount, its sockets would run commands in every native sandbox.
func (p *place) hideDataFlags(ctx context.Context) []string {
	_, name, isWithin := p.dataInHome()
	if !isWithin {
		return nil
	}
	fields := []string{"type=tmpfs", "destination=" + path.Join(sandbox.HomePath, name), "ro"}
	if p.driver.engine.IsPodman(ctx) {
		fields = append(fields, "notmpcopyup")
	}
	return []string{"--mount=" + mountOf(fields)}
}

// checkLoginsHidden refuses a home in which another spelling leads past that cover to a saved login, as on a disk that ignores case.
func (p *place) checkLoginsHidden() error {
	data, name, isWithin := p.dataInHome()
	if !isWithin {
		return nil
	}
	logins, _ := login.Directory() // it lies in data
	saved, _ := os.ReadDir(logins) // most users have none
	if _, err := os.Stat(hostpath.Join(p.HomeDirectory, strings.ToUpper(name), path.Base(hostpath.Clean(logins)))); err != nil || len(saved) == 0 {
		return nil //nolint:nilerr // that spelling leads nowhere
	}
	return fmt.Errorf("a home mount would show your saved logins, since a container cannot hide %q on a disk that ignores case: remove the files in %q, or leave the mount out", data, logins)
}

// makeDataPoint comes before each start. The engine cannot make it in a read-only home, and in another would make it root's.
func (p *place) makeDataPoint() error {
	if data, _, isWithin := p.dataInHome(); isWithin {
		return hostfile.MkdirAll(data)
	}
	return nil
}

func (p *place) makeAgentCache() error {
	if p.AgentCache == "" {
		return nil
	}
	return sandbox.MakeAgentCache(p.AgentCache)
}

// checkReadable tries the mount, since an engine that maps IDs or lies on another machine may give the home to nobody.
func (p *place) checkReadable(ctx context.Context, session *client.Session) error {
	if _, err := session.FileList(ctx, &eipv1.FileListParams{Path: sandbox.HomePath, MaxResults: new(uint32(1))}); err != nil {
		return fmt.Errorf("commands cannot read %q as %s mounts it, as happens when it maps user IDs: %w", p.HomeDirectory, p.driver.engine.Name(), err)
	}
	return nil
}

// checkReadOnly asks the kernel, because older engines leave the mounts below a read-only one writable.
func checkReadOnly(ctx context.Context, session *client.Session) error {
	const plenty = 1 << 16
	mounts, err := session.FileReadText(ctx, &eipv1.FileReadTextParams{Path: "/proc/self/mountinfo", LineLimit: plenty, MaxLineLength: plenty})
	if err == nil && mounts.GetHasMore() {
		err = errors.New("there are too many mounts")
	}
	if err != nil {
		return fmt.Errorf("check that the home directory is read-only: %w", err)
	}
	return checkHomeMounts(mounts.GetText())
}

func checkHomeMounts(mountinfo string) error {
	const pointField, optionsField = 4, 5
	mounted := false
	for line := range strings.Lines(mountinfo) {
		fields := strings.Split(line, " ") // the kernel lets other spaces into names
		if len(fields) <= optionsField || !subpath.Within(sandbox.HomePath, fields[pointField]) {
			continue
		}
		if mounted = true; !slices.Contains(strings.Split(fields[optionsField], ","), "ro") {
			return fmt.Errorf("the engine left %s writable: a mount below the home directory is read-only only from Docker 25 and Linux 5.12 on", fields[pointField])
		}
	}
	if !mounted {
		return fmt.Errorf("the home directory is not mounted at %s", sandbox.HomePath)
	}
	return nil
}
