package envd

import (
	"debug/elf"
	"fmt"
	"slices"
	"strings"
)

// A Daemon is an a13n-envd of this machine's that a container can run.
type Daemon struct {
	Path string
	// IsStatic says that it needs no library of an image's.
	IsStatic bool
}

// CheckStatic says why it cannot be brought into any image, if so.
func (d Daemon) CheckStatic() error {
	if d.IsStatic {
		return nil
	}
	return fmt.Errorf("%s needs libraries that an image may lack: build it with CGO_ENABLED=0, as make does", d.Path)
}

// architectures have Go's names.
var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

// FindFor returns the one for Linux on that architecture. runner is what an error calls the program that runs the containers.
func FindFor(architecture, runner string) (Daemon, error) {
	own := name + "-linux-" + architecture
	remedy := fmt.Sprintf("put the a13n-envd of a release for linux_%s beside this program, as %s", architecture, own)
	path, err := FindNamed(own)
	if err != nil {
		if path, err = Find(); err != nil {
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
	if has != architecture {
		return Daemon{}, fmt.Errorf("%s is for %s, and %s runs containers on %s: %s", path, has, runner, architecture, remedy)
	}
	return Daemon{path, !slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })}, nil
}
