package review

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"strings"

	"a13n-sandbox/cmd/internal/sandbox"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// wordOf returns the name of a step's base.
func wordOf(step *eipv1.Step) string { return strings.TrimSuffix(step.GetBase(), sandbox.NotAtBase) }

// loadStart returns the workspace at step 0, as a base's Index and Overlay.
func (v *view) loadStart(ctx context.Context) (_ base, err error) {
	if v.base.Project == "" {
		return base{}, nil // nothing will be compared
	}
	first := v.step
	if first.GetNumber() != 0 {
		if first, err = v.stepAt(ctx, 0); err != nil {
			return base{}, err
		}
	}
	switch {
	case strings.HasSuffix(first.GetBase(), sandbox.NotAtBase):
		return v.surveyStart(ctx, fmt.Sprint(startPrefix, first.GetTime().AsTime().UnixNano()))
	case wordOf(first) == wordOf(v.step):
		return v.base, nil
	default:
		return loadBase(v.folder, wordOf(first))
	}
}

// surveyStart is for a history that began at a checkpoint. It reads the whole workspace once, takes back what has
// changed since step 0, and keeps the result under name. The contents stay in the sandbox.
func (v *view) surveyStart(ctx context.Context, name string) (base, error) {
	start, err := load[base](v.folder.Path(name))
	if err != nil || start.Project != "" {
		return start, err
	}
	start = base{Project: v.base.Project, Overlay: map[string]stored{}}
	err = v.remote.pack(ctx, func(header *tar.Header, content io.Reader) (err error) {
		if header.Name == "." || isInDotGit(header.Name) {
			return nil
		} else if len(start.Overlay) == maxListed {
			return errTooManyListed
		}
		e := entry{Kind: directory}
		switch header.Typeflag {
		case tar.TypeReg:
			hash := sha256.New()
			e.Size, err = io.Copy(hash, content)
			e.Kind, e.Sum = regular, digest(hash.Sum(nil))
		case tar.TypeLink:
			e = start.Overlay[header.Linkname].Entry
		case tar.TypeSymlink:
			e = entry{Kind: symlink, Target: header.Linkname}
		}
		e.Mode = uint32(header.Mode & 0o777)
		start.Overlay[header.Name] = stored{Entry: e}
		return err
	})
	if err == nil {
		_, err = v.between(ctx, 0, nil, func(c change) { start.Overlay[c.path] = stored{Entry: c.before} })
	}
	if err != nil {
		return base{}, fmt.Errorf("read the workspace: %w", err)
	}
	return start, v.folder.Write(name, encode(start))
}
