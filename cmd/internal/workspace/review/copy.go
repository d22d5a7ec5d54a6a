package review

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"a13n-sandbox/cmd/internal/copying"
	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/cmd/internal/workspace"
	"a13n-sandbox/proto/client"
	"a13n-sandbox/proto/subpath"
)

// A Copy puts a project into a new workspace, and keeps what it sent as the base.
type Copy struct {
	// Project is absolute, without links.
	Project string
	Options workspace.Options
	// Progress is told of the stream's bytes, and Done of what was copied and left out. Either may be nil.
	Progress func(bytes int)
	Done     func(copying.Report)
}

// Furnish makes the copy, in a sandbox of manager's that is being created or reset.
func (c Copy) Furnish(manager *sandbox.Manager) sandbox.Furnish {
	return func(ctx context.Context, session *client.Session) error {
		id := session.Descriptor().GetDeviceId()
		progress := c.Progress
		if progress == nil {
			progress = copying.Unmetered{}.Add
		}
		word, report, err := c.keep(ctx, manager.Folder(id), func(tree copying.Tree) (copying.Report, error) {
			return tree.Send(ctx, session, sandbox.Workspace, copying.Record{Device: id, Named: true}, progress)
		})
		if err != nil {
			return fmt.Errorf("copy %q: %w", c.Project, err)
		}
		if c.Done != nil {
			c.Done(report)
		}
		return manager.KeepSteps(ctx, session, sandbox.StepSettings{Base: word})
	}
}

// keep makes a base of what send sends. It is made from the stream, since a file may change as soon as it has been read.
// None of it is made durable, and neither is the copy: a crash of the machine can damage either, which their sums then show.
func (c Copy) keep(ctx context.Context, folder sandbox.Folder, send func(copying.Tree) (copying.Report, error)) (word string, report copying.Report, err error) {
	root, err := os.OpenRoot(c.Project)
	if err != nil {
		return "", report, err
	}
	defer root.Close()
	word = newID()
	pack, err := newPack(string(folder), word)
	if err != nil {
		return "", report, err
	}
	b, k := base{Project: c.Project, Index: word, Read: time.Now()}, &keeper{pack, map[string]stored{}}
	asked := make(chan head, 1)
	go func() { asked <- headOf(ctx, c.Project) }()
	report, err = send(copying.Tree{Root: root, Name: ".", Path: c.Project, Options: c.Options, Keeper: k})
	if b.Head, b.Credentials = <-asked, report.LeftOut.Credentials; err == nil {
		err = errors.Join(pack.finish(false), writeIndex(string(folder), word, k.entries), os.WriteFile(folder.Path(basePrefix+word), encode(b), 0o600))
	}
	if err != nil {
		pack.discard()
		_, _ = os.Remove(indexPath(string(folder), word)), os.Remove(folder.Path(basePrefix+word)) // no step names them
	}
	return word, report, err
}

// A keeper fills a pack from the stream of a copy.
type keeper struct {
	pack    *packWriter
	entries map[string]stored
}

// Wants leaves out what Git keeps.
func (k *keeper) Wants(name string) bool { return name != "." && !isInDotGit(name) }

// Keep adds an entry.
func (k *keeper) Keep(header *tar.Header, content io.Reader) (sum digest, err error) {
	var s stored
	switch header.Typeflag {
	case tar.TypeReg:
		s, err = k.pack.add(content)
	case tar.TypeLink:
		s = k.entries[header.Linkname]
	case tar.TypeSymlink:
		s.Entry = entry{Kind: symlink, Target: header.Linkname}
	default:
		s.Entry.Kind = directory
	}
	s.Entry.Mode, s.Modified = uint32(header.Mode&0o777), header.ModTime.UnixNano()
	k.entries[header.Name] = s
	return s.Entry.Sum, err
}

// NoteCopy follows a copy into a sandbox that exists, so that the user's own files do not count as the sandbox's changes.
// A directory that is copied to a workspace with no project becomes that. top is the folder that an agent has copied from, or "" for the user.
func (r *Review) NoteCopy(ctx context.Context, top string, copied copying.Report) error {
	name, isInWorkspace := subpath.Name(sandbox.Workspace, copied.To)
	if !isInWorkspace || copied.From == "" {
		return nil
	}
	if name == "." {
		if err := r.adopt(ctx, base{Project: copied.From, Top: top, Read: time.Now(), Credentials: copied.LeftOut.Credentials}); err != nil {
			return ignoreNoBase(err)
		}
	}
	return ignoreNoBase(r.change(ctx, func(v *view, p *project, _ *logbook) error {
		if v.base.hostPath(name) != copied.From {
			return nil
		}
		var same []change
		for _, c := range v.changes() {
			// The sandbox must not learn whether it has guessed a file that it was not given.
			if !c.after.exists() || !copied.Sent(v.base.hostPath(c.path), c.after.Sum, c.after.Target) {
				continue
			}
			if here, err := p.find(c.path); err != nil {
				return err
			} else if here.shows(c.after) {
				same = append(same, c)
			}
		}
		if same == nil {
			return nil
		}
		a, err := v.newApplication(ctx, newJournalID(), same)
		if err != nil {
			return err
		}
		return setApplication(v.folder, wordOf(v.step), a.ID, &a)
	}))
}

func ignoreNoBase(err error) error {
	if errors.Is(err, ErrNoBase) {
		return nil
	}
	return err
}

// adopt makes b the base of a workspace that began empty, unless that has files of another project.
func (r *Review) adopt(ctx context.Context, b base) error {
	v, err := r.look(ctx)
	if err != nil {
		return err
	}
	defer v.close()
	if wordOf(v.step) != "" || v.base.Project == b.Project {
		return nil
	} else if err := v.addApplications(ctx); err != nil || len(v.common.overlay) > 0 {
		return err
	}
	// What was noted of the earlier project must not come to hold for this one, after a redo or a rollback.
	if err := os.Remove(r.folder.Path(applicationsPrefix)); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	b.Head = headOf(ctx, b.Project)
	return r.folder.Write(basePrefix, encode(b))
}
