package workspace

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"syscall"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/archive/tartree"
	"a13n-sandbox/proto/nofollow"
	"a13n-sandbox/proto/subpath"
)

// Pack writes the directory name, of the project in root, to w as the stream that archive.write takes.
// It follows the links in name while they stay in root, and no other. All of root is searched,
// since a link elsewhere in it can make a file a credential. tally, unless it is nil, gets each regular file's size.
func Pack(ctx context.Context, w io.Writer, root *os.Root, name string, o Options, tally func(bytes int64)) (Report, error) {
	s, path, info, err := openAt(ctx, root, name, o)
	if err != nil {
		return Report{}, err
	}
	defer s.Close()
	if !info.IsDir() {
		return Report{}, &fs.PathError{Op: "pack", Path: name, Err: syscall.ENOTDIR}
	}
	stream := tartree.NewWriter(ctx, w)
	err = s.Walk(ctx, s.top.name(path), ".", func(e Entry) error {
		if s.Restore(e); tally != nil && e.IsRegular() {
			tally(e.Size)
		}
		if e.Content != nil {
			return stream.AddContent(e.Entry, e.Content)
		}
		return stream.Add(e.Entry, nil)
	})
	if err == nil {
		err = stream.Close()
	}
	return s.Report(), err
}

// IsCredential reports whether name, in the project in root, leads to a file that Pack would leave out or rewrite for the secrets in it.
func IsCredential(ctx context.Context, root *os.Root, name string, o Options) (bool, error) {
	s, path, info, err := openAt(ctx, root, name, o)
	if err != nil {
		return false, err
	}
	defer s.Close()
	stat, err := nofollow.Lstat(path)
	return err == nil && !info.IsDir() && (s.isWithheld(path, stat.ID) || s.rewritten[path] != nil), err
}

// openAt is Open, and also returns where name leads.
func openAt(ctx context.Context, root *os.Root, name string, o Options) (s *Source, path string, info fs.FileInfo, err error) {
	if info, err = root.Stat(name); err != nil {
		return nil, "", nil, err
	}
	if s, err = Open(ctx, root, o); err != nil {
		return nil, "", nil, err
	}
	path = realPath(s.top.path + "/" + name)
	if !subpath.Within(s.top.path, path) {
		s.Close()
		return nil, "", nil, fmt.Errorf("%q was moved while it was read", hostpath.Join(s.top.path, name))
	}
	return s, path, info, nil
}
