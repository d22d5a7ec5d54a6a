package guest

import (
	"cmp"
	"fmt"
	"io/fs"
	"math"
	"path"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/a13n-sandbox/internal/apiserver/connect"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/wire"
)

// maxListedEntries are held in memory for one answer.
const maxListedEntries = 100_000

type entry struct {
	Name          string    `json:"name"`
	Type          string    `json:"type"`
	Path          string    `json:"path"`
	Size          uint64    `json:"size,string"`
	Mode          uint32    `json:"mode"`
	Permissions   string    `json:"permissions"`
	Owner         string    `json:"owner"`
	Group         string    `json:"group"`
	ModifiedTime  time.Time `json:"modifiedTime"`
	SymlinkTarget string    `json:"symlinkTarget,omitempty"`
	IsSymlink     bool      `json:"isSymlink,omitzero"`
}

func entryOf(d *eipv1.FileDetail) entry {
	name, mode := d.GetInfo().GetPath(), fs.FileMode(d.GetMode()).Perm()
	e := entry{
		Name: path.Base(name), Type: "FILE_TYPE_FILE", Path: name, Size: d.GetSizeBytes(), Mode: uint32(mode),
		Owner: d.GetOwner(), Group: d.GetGroup(), ModifiedTime: d.GetInfo().GetModifiedAt().AsTime(),
	}
	switch d.GetInfo().GetKind() {
	case eipv1.FileKind_DIRECTORY:
		mode |= fs.ModeDir
	case eipv1.FileKind_SYMLINK:
		mode, e.IsSymlink, e.SymlinkTarget = mode|fs.ModeSymlink, true, targetOf(d)
	}
	if e.Permissions = mode.String(); isDirectory(d) {
		e.Type = "FILE_TYPE_DIRECTORY"
	}
	return e
}

// charge counts an entry of an answer that has these texts, both as a value and as JSON.
func (c *call) charge(texts ...string) error {
	bytes := 1024
	for _, text := range texts {
		bytes += 4 * len(text)
	}
	return c.memory.Take(bytes)
}

func isDirectory(d *eipv1.FileDetail) bool {
	return cmp.Or(d.GetTargetKind(), d.GetInfo().GetKind()) == eipv1.FileKind_DIRECTORY
}

// targetOf returns the absolute path that a link names.
func targetOf(link *eipv1.FileDetail) string {
	if path.IsAbs(link.GetTarget()) {
		return path.Clean(link.GetTarget())
	}
	return path.Join(path.Dir(link.GetInfo().GetPath()), link.GetTarget())
}

// orAsRoot does work as the call's account, and again as root if that was denied. E2B's file calls are root's, and the account only owns what they make.
// work returns the paths that it has made.
func (c *call) orAsRoot(work func(*client.Session) (made []string, _ error)) error {
	_, err := work(c.session)
	account := c.session.Descriptor().GetBoundary().GetIdentity()
	if wire.TypeOf(err) != eipv1.ErrorType_DENIED || account.GetUid() == 0 {
		return err
	}
	root, rootErr := c.link.As(c.ctx(), rootUser)
	if rootErr != nil {
		return err
	}
	made, err := work(root)
	if err != nil || made == nil {
		return err
	}
	owner := fmt.Sprintf("%d:%d", account.GetUid(), account.GetGid())
	given, err := root.ShellExec(c.ctx(), &eipv1.ShellExecParams{Request: client.Argv("chown", append([]string{"-h", owner}, made...)...)})
	if err != nil || given.GetStatus().GetExitCode() != 0 {
		return connect.Errorf(connect.Internal, "%q was made, and is root's, since the image's chown has failed", made[0])
	}
	return nil
}

func (c *call) describe(name string) (detail *eipv1.FileDetail, _ error) {
	err := c.orAsRoot(func(session *client.Session) ([]string, error) {
		described, err := session.FileDescribe(c.ctx(), &eipv1.FileDescribeParams{Path: name})
		detail = described.GetSelf()
		return nil, err
	})
	return detail, err
}

// makeAll makes a directory and its parents, and returns those that were missing.
func (c *call) makeAll(session *client.Session, directory string) (made []string, _ error) {
	result, err := session.FileMkdir(c.ctx(), &eipv1.FileMkdirParams{Path: directory, Parents: true, ExistOk: true})
	for range min(result.GetCreatedDirectories(), uint64(strings.Count(directory, "/"))) {
		made, directory = append(made, directory), path.Dir(directory)
	}
	return made, err
}

type pathRequest struct {
	Path  string `json:"path"`
	Depth uint32 `json:"depth"`
}

type entryResponse struct {
	Entry entry `json:"entry"`
}

func (c *call) resolveTarget(name string) (_ string, err error) {
	c.target, err = c.resolve(name)
	return c.target, err
}

func (c *call) entryAt(name string) (entryResponse, error) {
	detail, err := c.describe(name)
	return entryResponse{entryOf(detail)}, err
}

func (c *call) stat(asked *pathRequest) (entryResponse, error) {
	name, err := c.resolveTarget(asked.Path)
	if err != nil {
		return entryResponse{}, err
	}
	return c.entryAt(name)
}

func (c *call) makeDirectory(asked *pathRequest) (none entryResponse, _ error) {
	name, err := c.resolveTarget(asked.Path)
	if err != nil {
		return none, err
	}
	if there, err := c.describe(name); err == nil && isDirectory(there) {
		return none, connect.Errorf(connect.AlreadyExists, "the directory %q exists", name)
	} else if err == nil {
		return none, connect.Errorf(connect.InvalidArgument, "%q exists, and is no directory", name)
	}
	if err := c.orAsRoot(func(session *client.Session) ([]string, error) { return c.makeAll(session, name) }); err != nil {
		return none, err
	}
	return c.entryAt(name)
}

type moveRequest struct {
	Source      string `json:"source"`
	Destination string `json:"destination"`
}

func (c *call) move(asked *moveRequest) (none entryResponse, _ error) {
	source, sourceErr := c.resolve(asked.Source)
	destination, err := c.resolve(asked.Destination)
	if c.target, err = source+" -> "+destination, cmp.Or(sourceErr, err); err != nil {
		return none, err
	} else if _, err := c.describe(source); err != nil {
		return none, err
	}
	err = c.orAsRoot(func(session *client.Session) ([]string, error) {
		made, err := c.makeAll(session, path.Dir(destination))
		if err == nil {
			_, err = session.FileMove(c.ctx(), &eipv1.FileMoveParams{Source: source, Destination: destination, Replace: true})
		}
		return made, err
	})
	if err != nil {
		return none, err
	}
	return c.entryAt(destination)
}

type listResponse struct {
	Entries []entry `json:"entries"`
}

func (c *call) listDirectory(asked *pathRequest) (list listResponse, _ error) {
	name, err := c.resolveTarget(asked.Path)
	if err != nil {
		return list, err
	}
	err = c.orAsRoot(func(session *client.Session) ([]string, error) {
		for list.Entries = nil; len(list.Entries) <= maxListedEntries; {
			page, err := session.FileDescribe(c.ctx(), &eipv1.FileDescribeParams{Path: name, Depth: max(1, asked.Depth), Offset: uint64(len(list.Entries))})
			if err != nil {
				return nil, err
			} else if !isDirectory(page.GetSelf()) {
				return nil, connect.Errorf(connect.InvalidArgument, "%q is no directory", name)
			}
			for _, detail := range page.GetEntries() {
				listed := entryOf(detail)
				if err := c.charge(listed.Path, listed.SymlinkTarget, listed.Owner, listed.Group); err != nil {
					return nil, err
				}
				list.Entries = append(list.Entries, listed)
			}
			if !page.GetHasMore() || len(page.GetEntries()) == 0 {
				return nil, nil
			}
		}
		return nil, connect.Errorf(connect.InvalidArgument, "%q has more than %d entries at that depth", name, maxListedEntries)
	})
	// A directory's entries follow it at once.
	slices.SortFunc(list.Entries, func(a, b entry) int {
		return strings.Compare(strings.ReplaceAll(a.Path, "/", "\x00"), strings.ReplaceAll(b.Path, "/", "\x00"))
	})
	return list, err
}

func (c *call) remove(asked *pathRequest) (none connect.Empty, _ error) {
	if asked.Path == "" {
		return none, connect.Errorf(connect.InvalidArgument, "the path is empty")
	}
	name, err := c.resolveTarget(asked.Path)
	if err != nil {
		return none, err
	}
	there, err := c.describe(name)
	if err == nil {
		params := &eipv1.FileRemoveParams{Path: name, ExpectedKind: there.GetInfo().GetKind(), Recursive: true, MaxEntries: new(uint64(math.MaxInt32))}
		err = c.orAsRoot(func(session *client.Session) ([]string, error) {
			_, err := session.FileRemove(c.ctx(), params)
			return nil, err
		})
	}
	if wire.TypeOf(err) == eipv1.ErrorType_NOT_FOUND_OR_DENIED {
		return none, nil
	}
	return none, err
}
