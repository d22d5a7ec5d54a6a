package wsl

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"runtime"

	"a13n-sandbox/cmd/internal/envd"
	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	daemonName = "a13n-envd"
	cliName    = "a13n-sandbox"
)

// programNames has the CLI last, since a script takes it for proof of both.
var programNames = []string{daemonName, cliName}

// programs are the two for Linux that a release has beside its CLI. They are copied into a distribution:
// run from a drive, they would be slow to start, and each sandbox would hold a file of Windows open.
type programs struct {
	// sources are their paths on this machine, by name.
	sources map[string]string
	// stamp tells them from those of another release.
	stamp string
}

func findPrograms() (programs, error) {
	p, hash := programs{sources: map[string]string{}}, sha256.New()
	for _, name := range programNames {
		own := name + "-linux-" + runtime.GOARCH
		source, err := envd.FindNamed(own)
		if err != nil {
			return p, &sandbox.UnavailableError{Cause: fmt.Errorf("%s is not beside this program", own), Remedy: "keep the files of the release together"}
		}
		info, err := os.Stat(source)
		if err != nil {
			return p, err
		}
		p.sources[name] = source
		fmt.Fprintln(hash, source, info.Size(), info.ModTime().UnixNano())
	}
	p.stamp = fmt.Sprintf("%.8x", hash.Sum(nil))
	return p, nil
}

func (p programs) install(ctx context.Context, distribution string) error {
	for _, name := range programNames {
		if err := p.installOne(ctx, distribution, name); err != nil {
			return fmt.Errorf("copy %s into the distribution %q: %w", name, distribution, err)
		}
	}
	return nil
}

func (p programs) installOne(ctx context.Context, distribution, name string) error {
	file, err := os.Open(p.sources[name])
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil {
		// Not the file itself, so that wsl.exe gets a pipe as in every other call.
		_, err = p.installing(distribution, name, info.Size()).output(ctx, io.LimitReader(file, info.Size()))
	}
	return err
}
