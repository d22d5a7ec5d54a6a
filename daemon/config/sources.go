package config

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	variablePrefix = "A13N_ENVD_"
	configVariable = "CONFIG_JSON"
	configFlag     = "config"

	maxFileBytes = 1 << 20
)

// layers reads the other sources, and returns all of them weakest first.
func (t table) layers(flags layer, environ []string) ([]layer, error) {
	variables, err := t.readVariables(environ)
	if err != nil {
		return nil, err
	}
	var file, inline layer
	if i := slices.IndexFunc(flags, func(e entry) bool { return e.setting.flag == configFlag }); i >= 0 {
		if file, err = t.readFile(flags[i].input.text); err != nil {
			return nil, err
		}
	}
	if document := lookup(environ, variablePrefix+configVariable); document != "" {
		if inline, err = t.readJSON([]byte(document), variablePrefix+configVariable); err != nil {
			return nil, err
		}
	}
	return []layer{file, inline, variables, flags}, nil
}

// readArguments returns the flags, and keeps the one other argument that connect takes.
func (d *draft) readArguments(args []string) (layer, error) {
	var l layer
	t, connecting := d.table, d.command == Connect
	for i := 0; i < len(args); i++ {
		name, value, hasValue := strings.Cut(args[i], "=")
		s := t.find(func(s *setting) bool { return s.flag != "" && "--"+s.flag == name })
		switch {
		case !strings.HasPrefix(name, "-") && connecting && d.Pairing.Target == "":
			d.Pairing.Target = args[i]
			continue
		case !strings.HasPrefix(name, "-"):
			return nil, fmt.Errorf("argument %d is neither a flag nor a flag's value: see --help", i+1)
		case s == nil:
			return nil, fmt.Errorf("unknown flag %s; %s", quoteName(name), t.suggest(strings.TrimLeft(name, "-"), (*setting).flagName))
		case l.sets(s):
			return nil, fmt.Errorf("flag %s is given twice", name)
		case hasValue:
		case i+1 == len(args) || strings.HasPrefix(args[i+1], "--"):
			return nil, fmt.Errorf("flag %s needs a value: %s", name, s.bind.placeholder)
		default:
			i++
			value = args[i]
		}
		if connecting && s.bind.placeholder == pathPlaceholder && value != "" {
			value = absolute(value)
		}
		l = append(l, entry{s, "flag " + name, input{text: value}})
	}
	return l, nil
}

// absolute leaves path as it is when there is no current directory.
func absolute(path string) string {
	if resolved, err := filepath.Abs(path); err == nil {
		return resolved
	}
	return path
}

func (t table) readVariables(environ []string) (layer, error) {
	var l layer
	for _, assignment := range environ {
		name, value, _ := strings.Cut(assignment, "=")
		short, ours := strings.CutPrefix(name, variablePrefix)
		if !ours {
			continue
		}
		switch s := t.find(func(s *setting) bool { return s.variable != "" && s.variable == short }); {
		case s != nil:
			// An env file saved with CRLF leaves the CR in each value.
			l = append(l, entry{s, "variable " + name, input{text: strings.TrimSuffix(value, "\r")}})
		case !isForeign(short, value):
			return nil, fmt.Errorf("unknown variable %s; %s", quoteName(name), t.suggest(short, (*setting).variableName))
		}
	}
	return l, nil
}

// isForeign reports whether a variable with our prefix is meant for another
// program: for a Host, or for the clients of a Kubernetes Service whose name
// starts with a13n-envd.
func isForeign(short, value string) bool {
	if short == "EXECUTABLE" || short == "SERVICE_BOOTSTRAP_TOKEN" {
		return true
	}
	name := "_" + short + "_"
	switch {
	case strings.HasSuffix(name, "_SERVICE_HOST_"), strings.Contains(name, "_SERVICE_PORT_"), strings.HasPrefix(name, "_PORT_"):
		return true
	case strings.HasSuffix(name, "_PORT_") && strings.Contains(value, "://"):
		// The scheme distinguishes a Service's tcp://IP:PORT from a mistaken setting such as HTTP_PORT=80.
		return true
	default:
		return strings.Contains(name, "_PORT_") &&
			(strings.Contains(name, "_TCP_") || strings.Contains(name, "_UDP_") || strings.Contains(name, "_SCTP_"))
	}
}

// lookup returns a variable's last value.
func lookup(environ []string, name string) string {
	for _, assignment := range slices.Backward(environ) {
		if key, value, _ := strings.Cut(assignment, "="); key == name {
			return value
		}
	}
	return ""
}

func (t table) readFile(path string) (layer, error) {
	if strings.HasPrefix(strings.TrimSpace(path), "{") {
		return nil, fmt.Errorf("flag --%s takes a file's path: put JSON in %s", configFlag, variablePrefix+configVariable)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("flag --%s: %w", configFlag, err)
	}
	defer file.Close()
	document, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, fmt.Errorf("flag --%s: %w", configFlag, err)
	}
	if len(document) > maxFileBytes {
		return nil, fmt.Errorf("flag --%s: %s is larger than %d bytes", configFlag, path, maxFileBytes)
	}
	return t.readJSON(document, path)
}
