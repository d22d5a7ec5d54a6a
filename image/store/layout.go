package store

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
)

const (
	tagAnnotation = "org.opencontainers.image.ref.name"
	// maxIndexDepth ends a walk through indexes that name each other.
	maxIndexDepth = 8
)

func openLayout(r Reference) (*source, error) {
	index, err := layout.ImageIndexFromPath(r.Location)
	if err != nil {
		return nil, err
	}
	image, err := choose(index, r.Tag, maxIndexDepth)
	if err != nil {
		return nil, err
	}
	s, _, err := newSource(image)
	if err != nil {
		return nil, err
	}
	if manifest, err := image.Manifest(); err != nil || manifest.Config.Digest.String() != s.id() {
		return nil, errors.Join(errors.New("its configuration does not have the digest that its manifest gives"), err)
	}
	return s, nil
}

// choose returns the image that has the tag, if that is not empty, and is for this machine.
func choose(index v1.ImageIndex, tag string, depth int) (v1.Image, error) {
	manifest, err := index.IndexManifest()
	if err != nil {
		return nil, err
	}
	var tags []string
	var fitting []v1.Descriptor
	for _, entry := range manifest.Manifests {
		name := entry.Annotations[tagAnnotation]
		if name != "" && !slices.Contains(tags, name) {
			tags = append(tags, name)
		}
		if (tag == "" || tag == name) && (entry.Platform == nil || entry.Platform.Satisfies(machine())) {
			fitting = append(fitting, entry)
		}
	}
	switch {
	case tag != "" && !slices.Contains(tags, tag):
		return nil, fmt.Errorf("it has no tag %q, only %q", tag, tags)
	case len(fitting) == 0 || depth == 0:
		return nil, fmt.Errorf("it holds no image for %s", machine())
	case tag == "" && len(tags) > 1 && slices.ContainsFunc(fitting, func(d v1.Descriptor) bool { return d.Digest != fitting[0].Digest }):
		return nil, fmt.Errorf("it holds several images: add one of :%s", strings.Join(tags, ", :"))
	case !fitting[0].MediaType.IsIndex():
		return index.Image(fitting[0].Digest)
	}
	if index, err = index.ImageIndex(fitting[0].Digest); err != nil {
		return nil, err
	}
	return choose(index, "", depth-1)
}
