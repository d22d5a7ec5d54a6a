//go:build linux

package main

import (
	"encoding/json"
	"os"
)

// An object prints with its keys sorted, as the real program's do.
type object = map[string]any

func status(line) error {
	word, err := os.ReadFile(state("down"))
	if err != nil {
		return json.NewEncoder(os.Stdout).Encode(object{"status": "running"})
	} else if err := json.NewEncoder(os.Stdout).Encode(object{"status": string(word)}); err != nil {
		return err
	}
	return exitError(exitFailure)
}

func version(line) error {
	parts := []object{{"appName": "container", "version": "1.2.2", "buildType": "release", "commit": "stand-in"}}
	if !isOn("down") {
		parts = append(parts, object{"appName": "container-apiserver", "version": "1.2.2", "buildType": "release", "commit": "stand-in"})
	}
	return json.NewEncoder(os.Stdout).Encode(parts)
}

func list(l line) error {
	entries, _ := os.ReadDir(state("containers")) // it is missing until the first
	listed := []object{}
	for _, entry := range entries {
		c, err := find(entry.Name())
		if err != nil {
			return err
		} else if l.has("--all") || c.isRunning() {
			listed = append(listed, c.describe())
		}
	}
	return json.NewEncoder(os.Stdout).Encode(listed)
}

func inspect(l line) error {
	var listed []object
	for _, name := range l.arguments {
		c, err := find(name)
		if err != nil {
			return err
		}
		listed = append(listed, c.describe())
	}
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(listed)
}

// describe tells of addresses that the container does not have.
func (c *container) describe() object {
	mounts := []object{}
	for _, m := range c.Mounts {
		mounts = append(mounts, object{"type": "virtiofs", "source": m.Source, "destination": m.Target, "options": map[bool][]string{true: {"ro"}, false: {}}[m.IsReadOnly]})
	}
	configuration := object{
		"id": c.Name, "labels": c.Labels, "creationDate": c.Created, "image": object{"reference": c.Image}, "capAdd": c.Capabilities, "mounts": mounts,
		"resources": object{"cpus": c.CPUs, "memoryInBytes": c.MemoryBytes}, "ssh": c.AgentSocket != "",
		"initProcess": object{"executable": c.Argv[0], "arguments": c.Argv[1:], "environment": c.Env, "workingDirectory": c.Directory},
	}
	word, networks, formerNetworks := "stopped", []object{}, []object{}
	if c.isRunning() {
		if word = "running"; !c.IsOffline {
			networks = append(networks, object{
				"network": "default", "hostname": c.Name, "ipv4Address": "192.168.64.3/24", "ipv4Gateway": "192.168.64.1",
				"ipv6Address": "fd00:64::3/64", "macAddress": "f2:00:00:00:00:03", "mtu": 1280,
			})
			formerNetworks = append(formerNetworks, object{"network": "default", "address": "192.168.64.3/24"})
		}
	}
	if isOn("old-json") {
		return object{"configuration": configuration, "status": word, "networks": formerNetworks}
	}
	return object{"id": c.Name, "configuration": configuration, "status": object{"state": word, "networks": networks}}
}
