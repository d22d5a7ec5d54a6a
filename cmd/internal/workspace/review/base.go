package review

import (
	"bytes"
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/hostfile"
	"a13n-sandbox/cmd/internal/hostpath"
	"a13n-sandbox/cmd/internal/sandbox"
)

// format is that of every record of this package. They are stored by gob, since a path need not be UTF-8.
const format = 1

// A base is the project as a sandbox was given it. Each step names its own, so an undo or a rollback
// returns to the base that its files descend from.
type base struct {
	// Project is absolute, without links. It is empty until something has been copied in.
	Project string
	// Top is the project, or the folder around it that the user has offered to an agent. See [autorun.NewGuard].
	Top string
	// Index is the ID of the first copy, and Overlay has what differs from that.
	Index   string
	Overlay map[string]stored
	// Read is when the reading of the user's files began.
	Read time.Time
	Head head
	// Credentials were left out.
	Credentials []string
}

// An application notes that the project has got the sandbox's version of some files, which is their base from then on.
type application struct {
	ID string
	// Step is the one whose files these are, and StepTime tells it from that of another history.
	Step     uint64
	StepTime time.Time
	// OfBase says that the entries hold at every step, since they only correct the base.
	OfBase  bool
	Entries map[string]stored
}

const (
	basePrefix         = "base-"
	startPrefix        = "start-"
	applicationsPrefix = "applied-"
)

// load returns the zero value for a file that is not there.
func load[T base | []application | journal](path string) (value T, _ error) {
	content, err := hostfile.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	} else if err != nil {
		return value, err
	}
	if len(content) > 0 && content[0] > format {
		return value, fmt.Errorf("%q has the format %d, which %w", path, content[0], sandbox.ErrLaterFormat)
	} else if len(content) == 0 || gob.NewDecoder(bytes.NewReader(content[1:])).Decode(&value) != nil {
		return value, fmt.Errorf("%q is damaged", path)
	}
	return value, nil
}

func encode[T base | []application | journal](value T) []byte {
	content := bytes.NewBuffer([]byte{format})
	_ = gob.NewEncoder(content).Encode(value) // gob takes each of these types
	return content.Bytes()
}

// loadBase takes a word that came from the sandbox. The empty one is that of a workspace which began empty.
func loadBase(folder sandbox.Folder, unsafeWord string) (base, error) {
	if unsafeWord == sandbox.UnknownBase {
		return base{}, nil
	} else if strings.Trim(unsafeWord, "abcdefghijklmnopqrstuvwxyz234567") != "" {
		return base{}, fmt.Errorf("the sandbox names %.64q as its base, which is none of ours", unsafeWord)
	}
	b, err := load[base](folder.Path(basePrefix + unsafeWord))
	if err == nil && b.Project == "" && unsafeWord != "" {
		err = fmt.Errorf("%q is gone", folder.Path(basePrefix+unsafeWord))
	}
	if err != nil {
		return b, fmt.Errorf("read what was copied into the sandbox: %w", err)
	}
	return b, nil
}

func loadApplications(folder sandbox.Folder, word string) ([]application, error) {
	return load[[]application](folder.Path(applicationsPrefix + word))
}

// setApplication removes a base's application with this ID, and adds a unless it is nil. The caller has the project's lock.
func setApplication(folder sandbox.Folder, word, id string, a *application) error {
	if _, err := os.Stat(string(folder)); errors.Is(err, fs.ErrNotExist) {
		return nil // the sandbox has been deleted
	}
	all, err := loadApplications(folder, word)
	if err != nil {
		return err
	}
	if all = slices.DeleteFunc(all, func(other application) bool { return other.ID == id }); a != nil {
		all = append(all, *a)
	}
	return folder.Write(applicationsPrefix+word, encode(all))
}

// baseWords lists those of all that a folder has.
func baseWords(folder sandbox.Folder) (words []string) {
	entries, _ := os.ReadDir(string(folder)) // a folder that is gone has none
	for _, e := range entries {
		if word, isBase := strings.CutPrefix(e.Name(), basePrefix); isBase {
			words = append(words, word)
		}
	}
	return words
}

// A tree is a base's files.
type tree struct {
	index   *index
	overlay map[string]stored
}

func (t tree) find(path string) stored {
	if s, has := t.overlay[path]; has {
		return s
	}
	return t.index.find(path)
}

// paths returns those that start with prefix, in no order. Some may have nothing, or come twice.
func (t tree) paths(prefix string) []string {
	paths := slices.Collect(t.index.paths(prefix))
	for path := range t.overlay {
		if strings.HasPrefix(path, prefix) {
			paths = append(paths, path)
		}
	}
	return paths
}

func (b base) top() string { return cmp.Or(b.Top, b.Project) }

// hostPath returns where path lies on this machine.
func (b base) hostPath(path string) string { return hostpath.Join(b.Project, path) }
