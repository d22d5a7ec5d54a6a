package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
)

const (
	maxNameLength = 128
	maxNames      = 32
	// DefaultTag is that of a name which has none.
	DefaultTag = "default"
)

// A Snapshot is a sandbox's files at one time: a user's, a template's, or those after one step of a build.
// It is kept as a sandbox that has stopped, from which others are copied. It never changes, but another may take its place.
type Snapshot struct {
	ID    string `json:"id"`
	Owner string `json:"owner"`
	// Names are each NAME:TAG. No other Snapshot of the owner's has them.
	Names []string `json:"names,omitempty"`
	// One of these three is set: the sandbox that it was taken from, the build that ended in it, or the digest of the steps that led to it.
	Of      string    `json:"of,omitempty"`
	Build   string    `json:"build,omitempty"`
	Steps   string    `json:"steps,omitempty"`
	Created time.Time `json:"created"`
	Defaults

	// Spec has its root, and the size of the sandboxes that are made from it.
	Spec sandbox.Spec `json:"-"`
}

// Reference is what a Request's Template calls it.
func (s *Snapshot) Reference() string {
	if len(s.Names) > 0 {
		return s.Names[0]
	}
	return Tagged(s.ID)
}

// Tagged adds the DefaultTag to a name that has none. Case does not count.
func Tagged(name string) string {
	if name != "" && !strings.Contains(name, ":") {
		name += ":" + DefaultTag
	}
	return strings.ToLower(name)
}

// Untagged is the name of a template, for any of its names.
func Untagged(name string) string {
	template, _, _ := strings.Cut(strings.ToLower(name), ":")
	return template
}

func checkNames(names []string) error {
	for _, name := range names {
		template, tag, _ := strings.Cut(name, ":")
		if template == "" || tag == "" || len(name) > maxNameLength || strings.Trim(template+tag, "abcdefghijklmnopqrstuvwxyz0123456789-_./") != "" {
			return Refusal("the name %.128q is not NAME or NAME:TAG, in at most %d letters, digits and -_./", name, maxNameLength)
		}
	}
	if len(names) > maxNames {
		return Refusal("a snapshot or a build has at most %d names", maxNames)
	}
	return nil
}

// Snapshot saves m's files, which last until they are deleted. name may be empty.
func (m *Member) Snapshot(ctx context.Context, name string) (*Snapshot, error) {
	s := Snapshot{Owner: m.Lease().Owner, Of: m.ID, Defaults: m.Lease().Defaults}
	if name != "" {
		s.Names = []string{Tagged(name)}
	}
	if err := checkNames(s.Names); err != nil {
		return nil, err
	}
	return m.fleet.save(context.WithoutCancel(ctx), m.ID, m.spec, s)
}

// save copies the files of the sandbox named original into a Snapshot like s.
func (f *Fleet) save(ctx context.Context, original string, spec sandbox.Spec, s Snapshot) (*Snapshot, error) {
	if s.Steps == "" {
		release, err := f.reserveSnapshot(s.Owner)
		if err != nil {
			return nil, err
		}
		defer release()
	}
	spec.Expires = time.Time{}
	if err := f.applyNetwork(&spec, Network{Deny: []string{Everywhere}}); err != nil {
		return nil, err
	}
	box, err := f.start(ctx, s.Owner, spec, original)
	if err != nil {
		return nil, err
	}
	s.ID, s.Created, s.Spec = box.Name, time.Now().UTC(), box.Spec
	if err = box.Stop(ctx); err == nil {
		f.naming.Lock()
		defer f.naming.Unlock()
		err = f.rename(ctx, s, s.Names)
	}
	if err != nil {
		return nil, errors.Join(err, f.discard(context.WithoutCancel(ctx), s.ID))
	}
	return &s, nil
}

func (f *Fleet) reserveSnapshot(owner string) (release func(), _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	kept := maps.Clone(f.pendingSnapshots)
	for _, s := range f.snapshots {
		if s.Steps == "" {
			kept[s.Owner]++
		}
	}
	if err := f.checkRoom(owner, kept, f.MaxSnapshots, "snapshots and templates"); err != nil {
		return nil, err
	}
	f.pendingSnapshots[owner]++
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.pendingSnapshots[owner]--
	}, nil
}

// rename stores s with names, and then takes those from the owner's others. A kill between the two leaves a name with both, and the later one counts.
// It is called under naming.
func (f *Fleet) rename(ctx context.Context, s Snapshot, names []string) error {
	if err := f.store(ctx, s, names); err != nil {
		return err
	}
	isTaken := func(name string) bool { return slices.Contains(names, name) }
	for _, other := range f.snapshotsWhere(func(other *Snapshot) bool {
		return other.Owner == s.Owner && other.ID != s.ID && slices.ContainsFunc(other.Names, isTaken)
	}) {
		if err := f.store(ctx, *other, slices.DeleteFunc(slices.Clone(other.Names), isTaken)); err != nil {
			return err
		}
	}
	return nil
}

// store deletes a build that has lost its last name.
func (f *Fleet) store(ctx context.Context, s Snapshot, names []string) error {
	if s.Names = names; s.Build != "" && len(names) == 0 {
		return f.discard(ctx, s.ID)
	}
	box, err := f.Manager.Find(ctx, s.ID)
	if err == nil {
		err = note{Snapshot: &s}.store(ctx, box)
	}
	if err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.snapshots[s.ID] = &s
	return nil
}

func (f *Fleet) discard(ctx context.Context, id string) error {
	box, err := f.Manager.Find(ctx, id)
	if err == nil {
		err = box.Delete(ctx)
	}
	if err != nil && !errors.Is(err, sandbox.ErrNotFound) {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.snapshots, id)
	if f.spare != nil && f.spare.from.copyOf == id {
		f.spare.dismiss() // it has the same files
	}
	return nil
}

// snapshotsWhere returns the latest first.
func (f *Fleet) snapshotsWhere(keeps func(*Snapshot) bool) (found []*Snapshot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.snapshots {
		if keeps(s) {
			found = append(found, s)
		}
	}
	slices.SortFunc(found, func(a, b *Snapshot) int { return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.ID, b.ID)) })
	return found
}

// Snapshots returns the owner's snapshots and builds, latest first. Unless template is empty, they are those with that name under any tag, or that ID.
func (f *Fleet) Snapshots(owner, template string) []*Snapshot {
	wanted := Untagged(template)
	return f.snapshotsWhere(func(s *Snapshot) bool {
		return s.Owner == owner && s.Steps == "" &&
			(wanted == "" || wanted == s.ID || slices.ContainsFunc(s.Names, func(name string) bool { return Untagged(name) == wanted }))
	})
}

// FindSnapshot takes NAME, NAME:TAG, NAME:BUILD or an ID. It returns nil for none.
func (f *Fleet) FindSnapshot(owner, reference string) *Snapshot {
	wanted := Tagged(reference)
	for _, s := range f.Snapshots(owner, reference) {
		if slices.Contains(s.Names, wanted) || wanted == Tagged(s.ID) || s.Build != "" && strings.HasSuffix(wanted, ":"+s.Build) {
			return s
		}
	}
	return nil
}

func errNoTemplate(reference string) error {
	return fmt.Errorf("the template %.128q %w", reference, ErrNotFound)
}

// DeleteTemplate deletes the Snapshot of a NAME:TAG, or all of a name or an ID. The sandboxes that were made from them stay.
func (f *Fleet) DeleteTemplate(ctx context.Context, owner, reference string) error {
	f.naming.Lock()
	defer f.naming.Unlock()
	found := f.Snapshots(owner, reference)
	if strings.Contains(reference, ":") {
		one := f.FindSnapshot(owner, reference)
		found = slices.DeleteFunc(found, func(s *Snapshot) bool { return s != one })
	}
	if Untagged(reference) == "" || len(found) == 0 {
		return errNoTemplate(reference)
	}
	for _, s := range found {
		if err := f.discard(context.WithoutCancel(ctx), s.ID); err != nil {
			return err
		}
	}
	return nil
}

// NamesOf returns a template's name with each of tags.
func NamesOf(template string, tags []string) (names []string) {
	for _, tag := range tags {
		names = append(names, Untagged(template)+":"+strings.ToLower(tag))
	}
	return names
}

// Tag gives the Snapshot of reference more tags.
func (f *Fleet) Tag(ctx context.Context, owner, reference string, tags []string) (*Snapshot, error) {
	if len(tags) > maxNames {
		return nil, checkNames(NamesOf(reference, tags))
	}
	f.naming.Lock()
	defer f.naming.Unlock()
	s := f.FindSnapshot(owner, reference)
	if s == nil {
		return nil, errNoTemplate(reference)
	}
	names := slices.Clone(s.Names)
	for _, name := range NamesOf(reference, tags) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if err := checkNames(names); err != nil {
		return nil, err
	}
	return s, f.rename(context.WithoutCancel(ctx), *s, names)
}

// Untag takes tags from a template.
func (f *Fleet) Untag(ctx context.Context, owner, template string, tags []string) error {
	f.naming.Lock()
	defer f.naming.Unlock()
	found, gone := f.Snapshots(owner, template), NamesOf(template, tags)
	if Untagged(template) == "" || len(found) == 0 {
		return errNoTemplate(template)
	}
	for _, s := range found {
		if left := slices.DeleteFunc(slices.Clone(s.Names), func(name string) bool { return slices.Contains(gone, name) }); len(left) < len(s.Names) {
			if err := f.store(context.WithoutCancel(ctx), *s, left); err != nil {
				return err
			}
		}
	}
	return nil
}
