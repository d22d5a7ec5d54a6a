package do

import (
	"encoding/csv"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	eipv1 "a13n-sandbox/proto/eip/v1"
)

// A quantity is a flag whose value is a number with a unit.
type quantity struct {
	to *uint64
	// units gives what each counts in the flag's own. They are in lower case.
	units   map[string]float64
	example string
}

// size counts bytes. Every prefix is a power of 1024, as in Docker.
func size(to *uint64) *quantity {
	units := map[string]float64{"": 1, "b": 1}
	for i, prefix := range []string{"k", "m", "g", "t"} {
		for _, suffix := range []string{"", "b", "i", "ib"} {
			units[prefix+suffix] = math.Pow(1024, float64(i+1))
		}
	}
	return &quantity{to, units, "512m or 2GiB"}
}

func millicores(to *uint64) *quantity {
	return &quantity{to, map[string]float64{"": 1000, "m": 1}, "2, 0.5 or 500m"}
}

func count(to *uint64) *quantity { return &quantity{to, map[string]float64{"": 1}, "256"} }

func (q *quantity) String() string { return "" }
func (q *quantity) Type() string   { return "quantity" }

func (q *quantity) Set(text string) error {
	text = strings.TrimSpace(text)
	unit := strings.TrimLeft(text, "0123456789.")
	number, err := strconv.ParseFloat(strings.TrimSuffix(text, unit), 64)
	value := math.Round(number * q.units[strings.ToLower(strings.TrimSpace(unit))])
	if err != nil || value < 1 || value > 1<<53 {
		return fmt.Errorf("it must be a positive amount, such as %s", q.example)
	}
	*q.to = uint64(value)
	return nil
}

// A duration counts milliseconds. A bare number is seconds, as for timeout(1).
type duration struct{ *quantity }

func milliseconds(to *uint64) duration {
	units := map[string]float64{"": 1e3, "ms": 1, "s": 1e3, "sec": 1e3, "m": 60e3, "min": 60e3, "h": 3600e3, "d": 86400e3}
	return duration{&quantity{to, units, "30s, 10m or 1h30m"}}
}

func (d duration) Set(text string) error {
	if parsed, err := time.ParseDuration(text); err == nil && parsed > 0 {
		*d.to = uint64(max(parsed.Milliseconds(), 1))
		return nil
	}
	return d.quantity.Set(text)
}

func formatSize(bytes uint64) string {
	value, units := float64(bytes), []string{"bytes", "KiB", "MiB", "GiB", "TiB"}
	for ; value >= 1024 && len(units) > 1; units = units[1:] {
		value /= 1024
	}
	return fmt.Sprintf("%.4g %s", value, units[0])
}

// parseMount reads --mount as Docker does, quotes included. A relative source is in directory.
func parseMount(text, directory string) (*eipv1.BindMount, error) {
	fields, err := csv.NewReader(strings.NewReader(text)).Read()
	if err != nil {
		return nil, errors.New("it must be type=bind,source=PATH,destination=PATH[,readonly]")
	}
	mount := new(eipv1.BindMount)
	for _, field := range fields {
		key, value, hasValue := strings.Cut(field, "=")
		switch strings.ToLower(strings.TrimSpace(key)) {
		case "type":
			if value != "bind" {
				return nil, errors.New("the only type is bind")
			}
		case "source", "src":
			mount.Source = value
		case "destination", "dst", "target":
			mount.Destination = value
		case "readonly", "ro":
			if mount.ReadOnly = true; hasValue {
				if mount.ReadOnly, err = strconv.ParseBool(value); err != nil {
					return nil, errors.New("readonly must be true or false")
				}
			}
		default:
			return nil, fmt.Errorf("%q is none of type, source, destination and readonly", key)
		}
	}
	switch mount.Destination = filepath.Clean(mount.GetDestination()); {
	case mount.GetSource() == "":
		return nil, errors.New("it needs a source")
	case !filepath.IsAbs(mount.GetDestination()) || mount.GetDestination() == "/":
		return nil, errors.New("it needs a destination, which is an absolute path other than /")
	case !filepath.IsAbs(mount.GetSource()):
		mount.Source = filepath.Join(directory, mount.GetSource())
	}
	if mount.Source, err = followLinks(mount.GetSource()); err == nil {
		_, err = os.Lstat(mount.GetSource())
	}
	return mount, err
}
