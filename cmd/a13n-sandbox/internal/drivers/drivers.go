// Package drivers is where each driver is registered. The faces know no driver but through it.
package drivers

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"a13n-sandbox/cmd/internal/copying"
	"a13n-sandbox/cmd/internal/driver/apple"
	"a13n-sandbox/cmd/internal/driver/container"
	"a13n-sandbox/cmd/internal/driver/devcontainer"
	"a13n-sandbox/cmd/internal/driver/kubernetes"
	"a13n-sandbox/cmd/internal/driver/local"
	"a13n-sandbox/cmd/internal/driver/machine"
	"a13n-sandbox/cmd/internal/driver/native"
	"a13n-sandbox/cmd/internal/driver/wsl"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/ports"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/userconfig"
)

// all has the default first.
func all(config userconfig.Config) []sandbox.Driver {
	return []sandbox.Driver{
		own(config),
		apple.New(config),
		container.New(config),
		kubernetes.New(config),
	}
}

// own returns the driver that needs no engine, and takes [sandbox.HostImage].
func own(config userconfig.Config) sandbox.Driver {
	if runtime.GOOS == "windows" {
		return wsl.New(config)
	}
	return native.New(config)
}

// ForHostImage names that driver on Linux.
const ForHostImage = native.Name

// Names lists what --driver takes.
func Names() (names []string) {
	for _, driver := range all(userconfig.Config{}) {
		names = append(names, driver.Name())
	}
	return names
}

// Those for one command, by what they give it.
var (
	Confined     = machine.Driver{}
	Devcontainer = devcontainer.Driver{}
	Local        = local.Driver{}
)

// Examiners returns the drivers that tell doctor themselves whether they can run.
func Examiners() (examiners []sandbox.Examiner, _ error) {
	config, err := userconfig.Load()
	if err != nil {
		return nil, err
	}
	for _, driver := range all(config) {
		if examiner, ok := driver.(sandbox.Examiner); ok {
			examiners = append(examiners, examiner)
		}
	}
	if runtime.GOOS == "windows" {
		examiners = append(examiners, WindowsSandbox)
	}
	return examiners, nil
}

// OpenFor returns a Manager that knows only driver, and so needs none of the user's settings or state.
func OpenFor(driver sandbox.OnceDriver) *sandbox.Manager {
	return sandbox.NewManager(sandbox.Options{OnceDrivers: []sandbox.OnceDriver{driver}})
}

// Open returns the Manager of the user's sandboxes.
func Open() (*sandbox.Manager, error) { return open(all) }

func open(choose func(userconfig.Config) []sandbox.Driver) (*sandbox.Manager, error) {
	config, err := userconfig.Load()
	if err != nil {
		return nil, err
	}
	state, err := hostpath.State()
	if err != nil {
		state = filepath.Join(os.TempDir(), fmt.Sprint("a13n-sandbox-", os.Geteuid()))
	}
	data, err := hostpath.Data()
	if err != nil {
		data = state
	}
	record := func(id string) copying.Record { return copying.Record{Device: id, Named: true} }
	options := sandbox.Options{
		Drivers:       choose(config),
		LockDirectory: filepath.Join(state, "locks"),
		Directory:     data,
		StepsBudget:   config.StepsBudgetBytes,
		Relay:         ports.Relay{},
		Deleted:       func(id string) { record(id).Delete() },
		Forked:        func(id, twinID string) error { return record(id).Fork(record(twinID)) },
	}
	options.Preferred, options.PreferredFor = preferred(config, runtime.GOOS)
	options.IsChosen = config.Driver != ""
	return sandbox.NewManager(options), nil
}

// preferred returns no name if the default is the first driver that can run. A Mac whose service has stopped gets an error, and no weaker sandbox.
func preferred(config userconfig.Config, goos string) (name, reason string) {
	switch {
	case config.Driver != "":
		return config.Driver, "your settings name it"
	case config.PrefersContainers:
		return container.Name, "your settings name an engine or an image"
	case apple.IsAtHome(goos):
		return apple.Name, "this Mac has Apple's container"
	default:
		return "", ""
	}
}
