package engine

import (
	"context"
	"debug/elf"
	"fmt"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/envd"
)

// A Daemon is an a13n-envd of this machine's that the engine's containers can run.
type Daemon struct {
	Path string
	// IsStatic says that it needs no library of an image's.
	IsStatic bool
}

// architectures have Go's names.
var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

// FindDaemon returns the one for the engine's machine, which need not be of this one's kind.
func (e *Engine) FindDaemon(ctx context.Context) (Daemon, error) {
	info, err := e.Info(ctx)
	if err != nil {
		return Daemon{}, err
	}
	name := "a13n-envd-linux-" + info.Architecture
	remedy := fmt.Sprintf("put the a13n-envd of a release for linux_%s beside this program, as %s", info.Architecture, name)
	path, err := envd.FindNamed(name)
	if err != nil {
		if path, err = envd.Find(); err != nil {
			return Daemon{}, fmt.Errorf("there is no a13n-envd to bring into a container: %s", remedy)
		}
	}
	program, err := elf.Open(path)
	if err != nil {
		return Daemon{}, fmt.Errorf("%s cannot be read as a program for Linux (%w): %s", path, err, remedy)
	}
	defer program.Close()
	has, isKnown := architectures[program.Machine]
	if !isKnown {
		has = strings.ToLower(strings.TrimPrefix(program.Machine.String(), "EM_"))
	}
	if has != info.Architecture {
		return Daemon{}, fmt.Errorf("%s is for %s, and %s runs containers on %s: %s", path, has, e.Name(), info.Architecture, remedy)
	}
	return Daemon{path, !slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })}, nil
}
