package main

import (
	"encoding/xml"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
)

type mappedFolder struct{ HostFolder, SandboxFolder, ReadOnly string }

var switches = []string{"Networking", "ClipboardRedirection", "AudioInput", "vGPU", "VideoInput", "PrinterRedirection", "ProtectedClient"}

// parseConfiguration takes the text on one line, and not a path.
func parseConfiguration(text string) ([]mappedFolder, error) {
	var configuration struct {
		XMLName  xml.Name       `xml:"Configuration"`
		Folders  []mappedFolder `xml:"MappedFolders>MappedFolder"`
		Switches []struct {
			XMLName xml.Name
			Value   string `xml:",chardata"`
		} `xml:",any"`
	}
	if err := xml.Unmarshal([]byte(text), &configuration); err != nil || strings.ContainsAny(text, "\r\n") {
		return nil, errors.Join(errors.New("the configuration is invalid"), err)
	}
	for _, s := range configuration.Switches {
		if !slices.Contains(switches, s.XMLName.Local) || !slices.Contains([]string{"Enable", "Disable", "Default"}, s.Value) {
			return nil, fmt.Errorf("%s cannot be %q", s.XMLName.Local, s.Value)
		}
	}
	for _, folder := range configuration.Folders {
		if info, err := os.Stat(localPath(folder.HostFolder)); err != nil || !info.IsDir() || strings.Index(folder.HostFolder, `:\`) != 1 {
			return nil, fmt.Errorf("the folder %q was not found", folder.HostFolder)
		}
	}
	return configuration.Folders, nil
}

// localPath takes Z: for the root of a machine that is not Windows, as Wine does.
func localPath(path string) string {
	if runtime.GOOS == "windows" {
		return path
	}
	return strings.ReplaceAll(strings.TrimPrefix(path, "Z:"), `\`, "/")
}
