// Package userconfig reads the user's own settings. Nothing in a project has a
// say in them: they can skip confirmations, and name a program to run.
package userconfig

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/quantity"
	"a13n-sandbox/cmd/internal/tomlfile"
)

// DefaultImage is what `make image-sandbox` builds.
const DefaultImage = "a13n-sandbox:local"

// A Config is the user's file, under the variables that override it.
type Config struct {
	// Trusted skips confirmations.
	Trusted bool `toml:"trusted"`
	// Driver is that of a sandbox which names none, or empty for the first that can run.
	Driver string `toml:"driver"`
	// Engine is the container engine's program, or empty to look for one.
	Engine string `toml:"engine"`
	// Image is what sandboxes are made from. It is never empty.
	Image string `toml:"image"`
	// BaseImage is the Debian image on which the native driver builds presets, or empty for the public one.
	BaseImage string `toml:"base_image"`
	// BuildNetwork is the network for image builds, or empty for the engine's default.
	BuildNetwork string `toml:"build_network"`
	// Tools are more paths for a confined sandbox to show. Each is absolute, or starts with ~/.
	Tools []string `toml:"tools"`
	// StepsBudget is a size: what the steps of one sandbox may hold beyond its start.
	StepsBudget string `toml:"steps_budget"`
	// KubernetesContext and KubernetesNamespace are empty for the kubeconfig's own. Either lets commands ask the cluster.
	KubernetesContext   string `toml:"kubernetes_context"`
	KubernetesNamespace string `toml:"kubernetes_namespace"`
	// KubernetesImage is our image in a registry that the cluster reaches, or empty for the release's.
	KubernetesImage string `toml:"kubernetes_image"`
	// KubernetesDisk is a size: what a pod's commands may write.
	KubernetesDisk string `toml:"kubernetes_disk"`

	// StepsBudgetBytes is zero for the daemon's default, and KubernetesDiskBytes for the driver's.
	StepsBudgetBytes    uint64 `toml:"-"`
	KubernetesDiskBytes uint64 `toml:"-"`
	// PrefersContainers says that the user has set Engine or Image.
	PrefersContainers bool `toml:"-"`
}

// Load returns the user's settings. The file need not exist.
func Load() (Config, error) {
	var config Config
	if path := Path(); path != "" {
		text, err := ReadOwn(path)
		if err == nil {
			config, err = parse(text)
		}
		if err != nil && !IsAbsent(err) {
			return Config{}, fmt.Errorf("%s: %w", path, err)
		}
	}
	config.Driver = cmp.Or(os.Getenv("A13N_SANDBOX_DRIVER"), config.Driver)
	config.Engine = cmp.Or(os.Getenv("A13N_SANDBOX_ENGINE"), config.Engine)
	config.Image = cmp.Or(os.Getenv("A13N_SANDBOX_IMAGE"), config.Image)
	config.PrefersContainers = config.Engine != "" || config.Image != ""
	config.Image = cmp.Or(config.Image, DefaultImage)
	config.BaseImage = cmp.Or(os.Getenv("A13N_SANDBOX_BASE_IMAGE"), config.BaseImage)
	config.BuildNetwork = cmp.Or(os.Getenv("A13N_SANDBOX_BUILD_NETWORK"), config.BuildNetwork)
	config.KubernetesContext = cmp.Or(os.Getenv("A13N_SANDBOX_KUBERNETES_CONTEXT"), config.KubernetesContext)
	config.KubernetesNamespace = cmp.Or(os.Getenv("A13N_SANDBOX_KUBERNETES_NAMESPACE"), config.KubernetesNamespace)
	config.KubernetesImage = cmp.Or(os.Getenv("A13N_SANDBOX_KUBERNETES_IMAGE"), config.KubernetesImage)
	if disk := cmp.Or(os.Getenv("A13N_SANDBOX_KUBERNETES_DISK"), config.KubernetesDisk); disk != "" {
		if err := quantity.Size(&config.KubernetesDiskBytes).Set(disk); err != nil {
			return Config{}, fmt.Errorf("kubernetes_disk, or A13N_SANDBOX_KUBERNETES_DISK: %w", err)
		}
	}
	return config, nil
}

// Path returns where the user's file would be, or "" for a user without a home.
// A relative directory is ignored, since it would lie in whatever project is current.
func Path() string {
	for _, directory := range []string{os.Getenv("XDG_CONFIG_HOME"), filepath.Join(hostpath.Home(), ".config")} {
		if filepath.IsAbs(directory) {
			return filepath.Join(directory, "a13n-sandbox", "config.toml")
		}
	}
	return ""
}

var format = tomlfile.Format{Name: "this file", Shapes: map[string]string{
	"trusted": "true or false", "driver": "a string", "engine": "a string", "image": "a string", "build_network": "a string", "tools": "a list of paths",
	"base_image": "a string", "steps_budget": `a size in quotes, such as "4GiB"`,
	"kubernetes_context": "a string", "kubernetes_namespace": "a string", "kubernetes_image": "a string", "kubernetes_disk": `a size in quotes, such as "20GiB"`,
}}

func parse(text []byte) (config Config, err error) {
	if err = format.Decode(text, &config); errors.Is(err, tomlfile.ErrEmpty) {
		return config, nil
	}
	if err == nil && isRelativeImage(config.BaseImage) {
		err = fmt.Errorf("base_image: the path in %q must start with / or ~/", config.BaseImage)
	}
	if err == nil && config.StepsBudget != "" {
		if err = quantity.Size(&config.StepsBudgetBytes).Set(config.StepsBudget); err != nil {
			err = fmt.Errorf("steps_budget: %w", err)
		}
	}
	for _, path := range config.Tools {
		// A relative one would lie in whatever project is current.
		if err == nil && !filepath.IsAbs(path) && !strings.HasPrefix(path, "~/") {
			err = fmt.Errorf("tools: %q must start with / or ~/", path)
		}
	}
	return config, err
}

// isRelativeImage reports whether the reference names a file in whatever project is current.
func isRelativeImage(reference string) bool {
	kind, path, _ := strings.Cut(reference, ":")
	return (kind == "oci" || kind == "docker-archive" || kind == "tar") && !filepath.IsAbs(path) && !strings.HasPrefix(path, "~/")
}
