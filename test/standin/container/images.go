//go:build linux

package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

func imageRoot(name string) string { return state("images", url.PathEscape(name)) }

func findImage(name string) error {
	if _, err := os.Stat(imageRoot(name)); err != nil {
		return fmt.Errorf("image not found: %s", name)
	}
	return nil
}

func inspectImage(l line) error {
	if err := findImage(l.arguments[0]); err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode([]object{{"name": l.arguments[0]}})
}

func deleteImage(l line) error {
	if err := findImage(l.arguments[0]); err != nil {
		return err
	}
	return os.RemoveAll(imageRoot(l.arguments[0]))
}

// A layout is the directory of an OCI image layout.
type layout string

type descriptor struct {
	Digest      string
	Size        int
	Annotations map[string]string
}

func (l layout) blob(d descriptor) ([]byte, error) {
	content, err := os.ReadFile(filepath.Join(string(l), "blobs", strings.Replace(d.Digest, ":", "/", 1)))
	if err == nil && (len(content) != d.Size || fmt.Sprintf("sha256:%x", sha256.Sum256(content)) != d.Digest) {
		err = fmt.Errorf("the blob %s is not what its descriptor says", d.Digest)
	}
	return content, err
}

// loadImage takes a tar of a layout, and not what docker save writes.
func loadImage(l line) error {
	scratch, err := os.MkdirTemp(state(), "load-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := runTool(nil, "tar", "-C", scratch, "-xf", l.value("-i")); err != nil {
		return err
	}
	var index struct{ Manifests []descriptor }
	_, noMarker := os.Stat(scratch + "/oci-layout")
	text, err := os.ReadFile(scratch + "/index.json")
	if err := errors.Join(noMarker, err, json.Unmarshal(text, &index)); err != nil {
		return err
	}
	for _, image := range index.Manifests {
		name, root := image.Annotations["org.opencontainers.image.ref.name"], scratch+"/root"
		if name == "" {
			return errors.New("an image has no name")
		} else if err := layout(scratch).unpack(image, root); err != nil {
			return err
		} else if err := errors.Join(os.MkdirAll(state("images"), 0o700), os.RemoveAll(imageRoot(name)), os.Rename(root, imageRoot(name))); err != nil {
			return err
		}
	}
	return nil
}

func (l layout) unpack(image descriptor, root string) error {
	var manifest struct {
		Config descriptor
		Layers []descriptor
	}
	text, err := l.blob(image)
	if err := errors.Join(err, json.Unmarshal(text, &manifest), os.Mkdir(root, 0o755)); err != nil {
		return err
	} else if _, err := l.blob(manifest.Config); err != nil {
		return err
	}
	for _, layer := range manifest.Layers {
		content, err := l.blob(layer)
		if err != nil {
			return err
		} else if err := runTool(bytes.NewReader(content), "tar", "-C", root, "--numeric-owner", "-xpf", "-"); err != nil {
			return err
		}
	}
	return nil
}

func runTool(input io.Reader, name string, args ...string) error {
	cmd := exec.Command(name, args...)
	cmd.Stdin = input
	if said, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, said)
	}
	return nil
}

// export has the root disk alone: a container's mounts are in its own namespace.
func export(l line) error {
	c, err := find(l.arguments[0])
	if err != nil {
		return err
	}
	tar := exec.Command("tar", "-C", c.path("root"), "--numeric-owner", "--warning=none", "-cf", "-", ".")
	tar.Stdout, tar.Stderr = os.Stdout, os.Stderr
	// It exits with 1 if a file has changed meanwhile.
	if err := tar.Run(); err != nil && tar.ProcessState.ExitCode() != 1 {
		return err
	}
	return nil
}
