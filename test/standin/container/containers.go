//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

type container struct {
	Name, Image, Directory  string
	Created                 time.Time
	Argv, Env, Capabilities []string
	Labels                  map[string]string
	Mounts                  []mount
	CPUs, MemoryBytes       uint64
	IsOffline               bool
	// AgentSocket is the user's, if that is forwarded.
	AgentSocket string
	// PID and Born are those of its latest first process.
	PID  int
	Born string
}

type mount struct {
	Source, Target string
	IsReadOnly     bool
}

func (c *container) path(name string) string { return state("containers", c.Name, name) }

func find(name string) (*container, error) {
	c := &container{Name: name}
	text, err := os.ReadFile(c.path("config.json"))
	if err != nil {
		return nil, fmt.Errorf("container not found: %s", name)
	}
	return c, json.Unmarshal(text, c)
}

func (c *container) save() error {
	text, err := json.Marshal(c)
	return cmp.Or(err, os.WriteFile(c.path("next.json"), text, 0o600), os.Rename(c.path("next.json"), c.path("config.json")))
}

func create(l line) error {
	c := &container{
		Name: l.value("--name"), Image: l.arguments[0], Directory: cmp.Or(l.value("-w"), "/"), Created: time.Now().UTC().Truncate(time.Second),
		Argv: l.arguments[1:], Env: variables(l), Capabilities: l.options["--cap-add"], Labels: map[string]string{}, IsOffline: l.value("--network") == "none",
	}
	if l.has("--entrypoint") {
		c.Argv = append([]string{l.value("--entrypoint")}, c.Argv...)
	}
	if l.has("--ssh") {
		c.AgentSocket, c.Env = os.Getenv("SSH_AUTH_SOCK"), append(c.Env, "SSH_AUTH_SOCK="+agentPath)
	}
	_, unknownCapability := c.capabilities()
	if err := cmp.Or(c.readResources(l), c.readLabels(l), c.readMounts(l), unknownCapability, findImage(c.Image)); err != nil {
		return err
	}
	switch {
	case !regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_.-]{1,62}$`).MatchString(c.Name):
		return fmt.Errorf("invalid entity name %s", c.Name)
	case len(c.Argv) == 0 || cmp.Or(l.value("-u"), "0:0") != "0:0" || l.has("--network") && !c.IsOffline:
		return errors.New("the stand-in needs a command, and has only root and the networks default and none")
	}
	if err := cmp.Or(os.MkdirAll(state("containers"), 0o700), os.Mkdir(c.path(""), 0o700)); err != nil {
		return err
	} else if err := cmp.Or(runTool(nil, "cp", "--archive", imageRoot(c.Image), c.path("root")), c.save()); err != nil {
		return errors.Join(err, os.RemoveAll(c.path("")))
	}
	_, err := fmt.Println(c.Name)
	return err
}

// variables fills in the caller's value of a name that has none.
func variables(l line) (env []string) {
	for _, variable := range l.options["-e"] {
		if !strings.Contains(variable, "=") {
			variable += "=" + os.Getenv(variable)
		}
		env = append(env, variable)
	}
	return env
}

func (c *container) readResources(l line) (err error) {
	if c.CPUs, err = strconv.ParseUint(cmp.Or(l.value("-c"), "4"), 10, 16); err != nil {
		return usageError{err}
	}
	size := regexp.MustCompile(`^(\d{1,9})([MG])$`).FindStringSubmatch(cmp.Or(l.value("-m"), "1G"))
	if size == nil {
		return fmt.Errorf("invalid memory size %s", l.value("-m"))
	}
	count, err := strconv.ParseUint(size[1], 10, 64)
	c.MemoryBytes = count << map[string]int{"M": 20, "G": 30}[size[2]]
	return err
}

// readLabels refuses "=" in a value, and loses one at its end.
func (c *container) readLabels(l line) error {
	for _, label := range l.options["-l"] {
		key, value, _ := strings.Cut(label, "=")
		if value = strings.TrimSuffix(value, "="); strings.Contains(value, "=") || len(key) > 128 || len(label) > 4096 {
			return fmt.Errorf("invalid label format %s", label)
		}
		c.Labels[key] = value
	}
	return nil
}

func (c *container) readMounts(l line) error {
	for _, option := range l.options["--mount"] {
		parts := regexp.MustCompile(`^type=bind,source=(/[^,=]*),target=(/[^,=]*)(,readonly)?$`).FindStringSubmatch(option)
		if parts == nil {
			return fmt.Errorf("invalid mount %s", option)
		} else if info, err := os.Stat(parts[1]); err != nil || !info.IsDir() {
			return fmt.Errorf("path '%s' is not a directory", parts[1])
		}
		c.Mounts = append(c.Mounts, mount{parts[1], parts[2], parts[3] != ""})
	}
	return nil
}

// born returns when a process started, which tells it from a later one with its number.
func born(pid int) string {
	const startField = 19
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid)) // one that has gone has none
	if fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:])); len(fields) > startField {
		return fields[startField]
	}
	return ""
}

// isRunning goes by the namespaces, which a process gives up as it ends. It may then stay, until all orphans in the container are reaped.
func (c *container) isRunning() bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/ns/mnt", c.PID)) // the pattern is valid
	return slices.ContainsFunc(threads, func(link string) bool {
		_, err := os.Readlink(link)
		return err == nil
	}) && born(c.PID) == c.Born
}

// first returns a pidfd of its first process, or -1 if that has ended. It lasts as long as this program.
func (c *container) first() int {
	pidfd, err := unix.PidfdOpen(c.PID, 0)
	if err != nil || !c.isRunning() {
		return -1
	}
	return pidfd
}

// end sends a signal, and SIGKILL after five seconds. The pidfd is ready once every process has gone.
func (c *container) end(signal unix.Signal) {
	const patienceMs = 5000
	pidfd := c.first()
	for ; pidfd >= 0 && c.isRunning(); signal = unix.SIGKILL {
		_ = unix.PidfdSendSignal(pidfd, signal, nil, 0) // it may have ended
		for err := error(unix.EINTR); errors.Is(err, unix.EINTR); {
			_, err = unix.Poll([]unix.PollFd{{Fd: int32(pidfd), Events: unix.POLLIN}}, patienceMs)
		}
	}
}

func stop(l line) error {
	c, err := find(l.arguments[0])
	if err == nil {
		c.end(unix.SIGTERM)
	}
	return err
}

func remove(l line) error {
	c, err := find(l.arguments[0])
	if err != nil {
		return err
	} else if c.isRunning() && !l.has("-f") {
		return fmt.Errorf("container %s is running and can not be deleted", c.Name)
	}
	c.end(unix.SIGKILL)
	return os.RemoveAll(c.path(""))
}
