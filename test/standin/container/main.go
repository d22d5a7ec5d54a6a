//go:build linux

// Command container stands in for Apple's program of that name, on Linux and as root. It is written from Apple's
// documentation and source, and has never been compared with the real one.
//
// It accepts a part of the real grammar, and nothing else. A container is a set of namespaces with no network but loopback.
// It enforces no limit, and its images can have no whiteouts. The directory in CONTAINER_STANDIN has its state, and these switches:
//
//	down         the service does not run, and has the status that the file holds
//	old-json     lists have the older shape
//	no-nftables  the kernel has none
//	slow-boot    after each start, as many execs fail as the file has bytes
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// The real program has none of Docker's 125 to 127.
const (
	exitFailure = 1
	exitUsage   = 64
)

// A usageError is a command line that the grammar lacks.
type usageError struct{ error }

// An exitError is a status with nothing to say.
type exitError int

func (e exitError) Error() string { return fmt.Sprint("exit status ", int(e)) }

// A command has options, of which those that end in "=" take the next argument. None is joined to its value.
type command struct {
	options      []string
	least, most  int
	needsService bool
	run          func(line) error
}

const many = 1 << 20

var commands = map[string]command{
	"system start":   {[]string{"--enable-kernel-install"}, 0, 0, false, func(line) error { return os.RemoveAll(state("down")) }},
	"system status":  {[]string{"--format="}, 0, 0, false, status},
	"system version": {[]string{"--format="}, 0, 0, false, version},
	"image load":     {[]string{"-i="}, 0, 0, true, locked(loadImage)},
	"image inspect":  {nil, 1, 1, true, locked(inspectImage)},
	"image delete":   {nil, 1, 1, true, locked(deleteImage)},
	"create": {
		[]string{"--name=", "-e=", "-u=", "-w=", "-l=", "-c=", "-m=", "--cap-add=", "--network=", "--mount=", "--entrypoint=", "--ssh"},
		1, many, true, locked(create),
	},
	"start":   {nil, 1, 1, true, locked(start)},
	"stop":    {nil, 1, 1, true, locked(stop)},
	"delete":  {[]string{"-f"}, 1, 1, true, locked(remove)},
	"list":    {[]string{"--all", "--format="}, 0, 0, true, locked(list)},
	"inspect": {nil, 1, many, true, locked(inspect)},
	"export":  {nil, 1, 1, true, export},
	"exec":    {[]string{"-i", "-e="}, 2, many, true, execute},
}

func main() {
	if os.Args[0] == initName {
		boot(os.Args[1])
	}
	err := run(os.Args[1:])
	if status, ok := errors.AsType[exitError](err); ok {
		os.Exit(int(status))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "Error:", err)
		if _, ok := errors.AsType[usageError](err); ok {
			os.Exit(exitUsage)
		}
		os.Exit(exitFailure)
	}
}

func run(args []string) error {
	if !filepath.IsAbs(state()) {
		return errors.New("this is a stand-in, which needs a directory in CONTAINER_STANDIN")
	}
	unix.Umask(0o022)
	for words := 1; words <= min(2, len(args)); words++ {
		c, isKnown := commands[strings.Join(args[:words], " ")]
		if !isKnown {
			continue
		}
		l, err := c.parse(args[words:])
		if err != nil {
			return usageError{err}
		} else if c.needsService && isOn("down") {
			return errors.New(`internalError: "failed to reach the API server" (cause: "interrupted: "XPC connection error: Connection invalid"")`)
		}
		return c.run(l)
	}
	return usageError{fmt.Errorf("unexpected arguments: %q", args)}
}

// A line is a command's options, each with all of its values, and what follows them.
type line struct {
	options   map[string][]string
	arguments []string
}

func (l line) has(option string) bool { return l.options[option] != nil }

func (l line) value(option string) string {
	if values := l.options[option]; values != nil {
		return values[len(values)-1]
	}
	return ""
}

func (c command) parse(args []string) (line, error) {
	l := line{options: map[string][]string{}}
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		switch option := args[0]; {
		case slices.Contains(c.options, option+"=") && len(args) > 1:
			l.options[option], args = append(l.options[option], args[1]), args[2:]
		case slices.Contains(c.options, option) && !strings.HasSuffix(option, "="):
			l.options[option], args = []string{""}, args[1:]
		default:
			return l, fmt.Errorf("unknown option '%s'", option)
		}
	}
	if l.arguments = args; len(args) < c.least || len(args) > c.most {
		return l, fmt.Errorf("%d arguments are too few or too many", len(args))
	} else if slices.Contains(c.options, "--format=") && l.value("--format") != "json" {
		return l, errors.New("the stand-in has only --format json")
	}
	return l, nil
}

func state(names ...string) string {
	return filepath.Join(os.Getenv("CONTAINER_STANDIN"), filepath.Join(names...))
}

func isOn(name string) bool {
	_, err := os.Stat(state(name))
	return err == nil
}

// locked lets one command run at a time, as the service does for each container.
func locked(run func(line) error) func(line) error {
	return func(l line) error {
		directory, err := os.Open(state())
		if err != nil {
			return err
		}
		defer directory.Close()
		if err := unix.Flock(int(directory.Fd()), unix.LOCK_EX); err != nil {
			return err
		}
		return run(l)
	}
}
