package hostnames

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"

	"a13n-sandbox/cmd/internal/autorun"
	"a13n-sandbox/proto/nofollow"
)

// A site is a directory that exists. One that is made in it treats names as it does.
type site struct {
	path string
	// holds tells, for each of Windows' objections to a name, whether such a name can be here all the same.
	holds map[string]bool
}

// whyNot returns "" for a name that the site can hold. No file system objects to one that Windows takes.
func (s *site) whyNot(base string) (string, error) {
	if autorun.IsShortName(base) {
		// Where Windows' rules hold, a file that arrives later may get it as its second name.
		if why, err := s.whyNot("a:b"); why != "" || err != nil {
			return "it has the form of the short name that Windows gives to a file", err
		}
	}
	objection := nofollow.CheckWindowsName(base)
	if objection == nil {
		return "", nil
	}
	why := objection.Error()
	if _, isKnown := s.holds[why]; !isKnown && runtime.GOOS != "windows" {
		err := s.try(func(trial nofollow.Dir, path string) {
			s.holds[why] = create(trial, base) == nil && list(path).has[base]
		})
		if err != nil {
			return "", err
		}
	}
	if s.holds[why] {
		return "", nil
	}
	return why, nil
}

// clashes returns each of names that the site takes for another of them, with that other.
func (s *site) clashes(names []string) (clashes map[string]string, _ error) {
	if len(names) < 2 {
		return nil, nil
	}
	clashes = map[string]string{}
	return clashes, s.try(func(trial nofollow.Dir, _ string) {
		made := map[nofollow.ID]string{}
		for _, name := range names {
			err := create(trial, name)
			if stat, _ := trial.Lstat(name); err == nil {
				made[stat.ID] = name
			} else if errors.Is(err, fs.ErrExist) {
				other, isKnown := made[stat.ID]
				if !isKnown { // FUSE can give each spelling an ID
					other = names[0]
				}
				clashes[name], clashes[other] = other, name
			}
		}
	})
}

func create(directory nofollow.Dir, name string) error {
	file, err := directory.Open(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	return file.Close()
}

// try lends use an empty directory in the site. A read-only site of the user's is writable meanwhile, as it is for a copy.
func (s *site) try(use func(trial nofollow.Dir, path string)) (err error) {
	if info, err := os.Stat(s.path); err == nil && info.Mode()&0o300 != 0o300 && os.Chmod(s.path, info.Mode()|0o300) == nil {
		defer os.Chmod(s.path, info.Mode()) //nolint:errcheck // it has just worked
	}
	path, err := os.MkdirTemp(s.path, ".a13n-names-")
	if err != nil {
		return fmt.Errorf("find out which names a directory can take: %w", err)
	}
	trial, err := nofollow.OpenDir(path)
	if err == nil {
		use(trial, path)
		trial.Close()
	}
	return errors.Join(err, os.RemoveAll(path))
}
