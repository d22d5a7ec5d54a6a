package devcontainer

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"a13n-sandbox/cmd/internal/quote"
	"a13n-sandbox/cmd/internal/sandbox"
)

// The keys that give a container more of this machine, in a devcontainer.json or a feature, and in Compose.
var (
	containerKeys = []string{"privileged", "capAdd", "securityOpt", "runArgs", "workspaceMount", "mounts", "appPort"}
	serviceKeys   = []string{
		"privileged", "cap_add", "security_opt", "devices", "device_cgroup_rules", "gpus", "volumes", "volumes_from", "use_api_socket",
		"network_mode", "ports", "pid", "ipc", "uts", "cgroup", "userns_mode", "env_file", "secrets", "extends", "provider",
	}
	composeKeys = []string{"include", "volumes", "secrets", "configs"}
)

// engineSockets are in the mounts and features that give a container the engine.
var engineSockets = []string{"docker.sock", "podman.sock", "use_api_socket", "docker-outside-of-docker", "docker-from-docker"}

// describe adds what the project asks of this machine. No variable is expanded, so no value of one shows.
func (c *config) describe(p *sandbox.Outline) {
	first := len(p.Facts)
	p.Add("image", words(c.settings["image"]))
	p.Add("dockerfile", quote.IfSet(c.dockerfile()))
	p.Add("build options", words(c.build()["options"]))
	if command := words(c.settings["initializeCommand"]); command != "" {
		p.Add("initializeCommand", "runs on this machine, as you: "+command)
	}
	eachSetting(c.settings, containerKeys, p.Add)
	for _, id := range slices.Sorted(maps.Keys(c.featureOptions())) {
		p.Add("feature", quote.Words(id))
		eachSetting(c.features[id], containerKeys, prefixed(p, "feature", quote.Words(id)))
	}
	for _, file := range c.compose {
		file.describe(p)
	}
	if slices.ContainsFunc(p.Facts[first:], namesEngineSocket) {
		p.Add("Docker socket", "the container gets the engine's socket, and with it all that the engine can do on this machine")
	}
	p.Add("your variables", quote.Words(c.passedVariables()...))
	p.Add("not shown", "privileges and mounts that the image's labels or a downloaded feature may add")
}

func (f composeFile) describe(p *sandbox.Outline) {
	if f.content == nil {
		p.Add("compose", quote.Words(f.name)+" cannot be read here, and may ask for anything")
		return
	}
	p.Add("compose", quote.Words(f.name))
	eachSetting(f.content, composeKeys, prefixed(p, "compose", quote.Words(f.name)))
	for _, name := range slices.Sorted(maps.Keys(f.services())) {
		service, _ := f.services()[name].(object)
		p.Add("service", quote.Words(name))
		eachSetting(service, serviceKeys, prefixed(p, "service", quote.Words(name)))
	}
}

func namesEngineSocket(fact sandbox.Fact) bool {
	return slices.ContainsFunc(engineSockets, func(name string) bool { return strings.Contains(fact.Text, name) })
}

func prefixed(p *sandbox.Outline, row, owner string) func(key, value string) {
	return func(key, value string) { p.Add(row, owner+": "+key+" "+value) }
}

// eachSetting calls add for each of keys that is set, and for each mount by itself.
func eachSetting(settings object, keys []string, add func(key, value string)) {
	for _, key := range keys {
		values := []any{settings[key]}
		if key == "mounts" || key == "volumes" {
			values = listOf(settings[key])
		}
		for _, value := range values {
			if text := words(value); text != "" && value != false {
				add(key, text)
			}
		}
	}
}

// words is a value of any shape on one line, which cannot drive a terminal.
func words(value any) string {
	var parts []string
	switch value := value.(type) {
	case nil:
	case []any:
		for _, item := range value {
			parts = append(parts, words(item))
		}
	case object:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			parts = append(parts, strings.TrimSuffix(quote.Words(key)+"="+words(value[key]), "="))
		}
	default:
		return quote.Words(fmt.Sprint(value))
	}
	return strings.Join(parts, " ")
}

// passedVariables names the variables of this program whose values the project takes.
func (c *config) passedVariables() (names []string) {
	collect := func(pattern string, from any) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(fmt.Sprint(from), -1) {
			names = append(names, match[1])
		}
	}
	const local = `\$\{(?:localEnv|env):([^:}]*)`
	collect(local, c.settings)
	collect(local, c.features)
	// An engine takes its own value for a variable that is given without one.
	collect(`(?:^| )(?:-e ?|--env[ =])([^\s="]+)(?: |$)`, strings.ReplaceAll(words(c.settings["runArgs"]), " -", "  -"))
	for _, file := range c.compose {
		collect(`\$\{?([A-Za-z_]\w*)`, strings.ReplaceAll(fmt.Sprint(file.content), "$$", ""))
		for _, service := range file.services() {
			settings, _ := service.(object)
			names = append(names, withoutValue(settings["environment"])...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

func withoutValue(environment any) (names []string) {
	byName, _ := environment.(object)
	for name, value := range byName {
		if value == nil {
			names = append(names, name)
		}
	}
	for _, entry := range listOf(environment) {
		if name, ok := entry.(string); ok && !strings.Contains(name, "=") {
			names = append(names, name)
		}
	}
	return names
}
