package payload

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"runtime"

	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/proto/nofollow"
)

// Stage makes the directory destination, with a copy that belongs to uid and
// gid. Nobody else may be able to reach destination. After an error it is gone.
func (p *Payload) Stage(ctx context.Context, destination string, uid, gid int) (err error) {
	if err := os.Mkdir(destination, 0o700); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(destination))
		}
	}()
	for _, e := range p.entries {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if err := e.copy(hostpath.Join(destination, e.name)); err != nil {
			return refuse(e.name, err)
		}
	}
	// Only now, since making an entry changes its directory's time.
	for _, e := range p.entries {
		if err := e.setAttributes(hostpath.Join(destination, e.name), uid, gid); err != nil {
			return refuse(e.name, err)
		}
	}
	return errors.Join(os.Chmod(destination, 0o755), chown(destination, uid, gid))
}

func (e *entry) copy(target string) error {
	switch {
	case e.stat.IsDir():
		return os.Mkdir(target, 0o700)
	case e.stat.IsLink():
		return nofollow.Current.Symlink(e.target, target)
	case e.content != nil:
		return os.WriteFile(target, e.content, 0o600)
	}
	source, err := nofollow.Current.Open(e.path, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	if now, err := nofollow.StatOf(source); err != nil || now.ID != e.stat.ID || !now.IsRegular() {
		return errors.New("it was replaced while the payload was copied")
	}
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	// A file that grows, such as this run's log, is taken as it was.
	_, err = io.Copy(file, io.LimitReader(source, e.stat.Size))
	return errors.Join(err, file.Close())
}

// setAttributes drops the set-ID bits, and lets the new owner read everything and remove it.
func (e *entry) setAttributes(target string, uid, gid int) error {
	if e.stat.IsLink() {
		return chown(target, uid, gid)
	}
	mode, modified := fs.FileMode(e.stat.Mode).Perm()|0o400, e.stat.Modified
	if e.stat.IsDir() {
		mode |= 0o700
	}
	return errors.Join(os.Chmod(target, mode), os.Chtimes(target, modified, modified), chown(target, uid, gid))
}

// chown follows no link. Windows has no such owners.
func chown(path string, uid, gid int) error {
	if runtime.GOOS == "windows" {
		return nil
	}
	return os.Lchown(path, uid, gid)
}
