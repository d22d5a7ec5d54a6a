package machine

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"a13n-sandbox/cmd/internal/hostpath"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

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
	if mount.Source, err = hostpath.FollowOwn(mount.GetSource()); err == nil {
		_, err = os.Lstat(mount.GetSource())
	}
	return mount, err
}
