package container

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/guest"
	"a13n-sandbox/cmd/internal/launch"
)

// Root in a sandbox can rewrite its file system, and a checkpoint keeps that. So what the daemon must trust is
// copied, before anything has run, to a volume that no checkpoint or export includes.
//
//	                        the daemon's volume       the state's, which a Session with a network policy cannot see
//	a preset                stateVolume               the same
//	one with a firewall     daemonVolume, read-only   stateVolume
//	any other image         root.Volume, read-only    stateName in it
const (
	stateVolume  = "/var/lib/a13n-envd"
	daemonVolume = "/.a13n-envd"

	daemonName = "a13n-envd"
	rootsName  = "ca-certificates.crt"
	entryName  = "entry.json"
	stateName  = "state"

	// These are in a preset's image.
	imageDaemon = "/usr/local/bin/" + daemonName
	imageRoots  = "/etc/ssl/certs/" + rootsName
)

func (p *place) daemonDirectory() string {
	switch {
	case p.root != nil:
		return p.root.Volume
	case p.hasFirewall():
		return daemonVolume
	default:
		return stateVolume
	}
}

func (p *place) stateDirectory() string {
	if p.root != nil {
		return p.root.Volume + "/" + stateName
	}
	return stateVolume
}

func (p *place) trustedFile(name string) string { return p.daemonDirectory() + "/" + name }

// findDaemon returns the path of the one to bring into a container.
func (d *Driver) findDaemon(ctx context.Context) (string, error) {
	daemon, err := d.engine.FindDaemon(ctx)
	if err != nil {
		return "", err
	} else if err := daemon.CheckStatic(); err != nil {
		return "", err
	}
	return daemon.Path, nil
}

// variables returns the daemon's settings. One that was not brought in may be of an earlier release, which refuses what it does not know.
func (p *place) variables(isBroughtIn bool) ([]string, error) {
	at := guest.Paths{State: p.stateDirectory(), Roots: p.trustedFile(rootsName)}
	if isBroughtIn {
		at.History = historyDirectory
	}
	s, err := guest.Settings(p.record, at, p.root.commands())
	if err != nil {
		return nil, err
	}
	s.AnyUser, s.PrivateHosts = isBroughtIn, s.PrivateHosts && isBroughtIn
	if !p.IsOnce() {
		s.AuditLog = auditToEngine
	}
	return s.Variables()
}

// environmentFor returns those of the daemon's settings that are variables of the container.
func (p *place) environmentFor(variables []string) []string {
	return slices.DeleteFunc(slices.Clone(variables), func(variable string) bool {
		// On another image the daemon has its Entry, and only the relay needs one.
		return p.root != nil && !strings.HasPrefix(variable, "A13N_ENVD_GRPC_SOCKET=")
	})
}

// trustedFiles returns the contents of the daemon's volume, as tar streams, for a container that has never run.
func (p *place) trustedFiles(ctx context.Context, from origin, variables []string) (archives []*bytes.Buffer, err error) {
	files := map[string][]byte{}
	if from.daemon != "" {
		if files[daemonName], err = os.ReadFile(from.daemon); err != nil {
			return nil, err
		}
	}
	if p.root == nil {
		if archives, err = p.presetFiles(ctx, from); len(files) > 0 {
			archives = append(archives, pack(files))
		}
		return archives, err
	}
	if p.NeedsGateway() {
		if files[rootsName], err = envd.MachineRoots(); err != nil {
			return nil, err
		}
	}
	files[stateName+"/"] = nil
	files[entryName], err = json.Marshal(launch.Entry{Format: launch.EntryFormat, Variables: variables, IsFresh: from.image == p.root.Image})
	return []*bytes.Buffer{pack(files)}, err
}

// presetFiles takes the roots, and a daemon unless one is brought in, from where no command could have changed them.
func (p *place) presetFiles(ctx context.Context, from origin) (archives []*bytes.Buffer, _ error) {
	pristine := p.container
	if from.trusted != "" {
		borrowed, remove, err := p.borrow(ctx, from.trusted)
		if err != nil {
			return nil, err
		}
		defer remove()
		pristine = borrowed
	}
	for _, file := range []struct {
		inImage  string
		isNeeded bool
	}{{imageDaemon, from.daemon == ""}, {imageRoots, p.NeedsGateway()}} {
		if !file.isNeeded {
			continue
		}
		source := pristine + ":" + file.inImage
		if from.keeper != "" {
			source = from.keeper + ":" + p.trustedFile(path.Base(file.inImage))
		}
		archive := new(bytes.Buffer) // not a pipe: the engine serves one copy of a container at a time
		if err := p.driver.engine.Pipe(ctx, nil, archive, "cp", source, "-"); err != nil {
			return nil, fmt.Errorf("the setting image must name one that is derived from a13n-sandbox's; any other takes --image: %w", err)
		}
		archives = append(archives, archive)
	}
	return archives, nil
}

// pack takes a name that ends in a slash for a directory's.
func pack(files map[string][]byte) *bytes.Buffer {
	var packed bytes.Buffer
	archive := tar.NewWriter(&packed)
	for name, content := range files {
		header := &tar.Header{Name: name, Size: int64(len(content)), Mode: 0o755}
		if name == entryName {
			header.Mode = 0o600
		}
		// A Buffer cannot fail.
		_ = archive.WriteHeader(header)
		_, _ = archive.Write(content)
	}
	_ = archive.Close()
	return &packed
}
