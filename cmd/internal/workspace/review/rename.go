package review

import (
	"cmp"
	"context"
	"hash/maphash"
	"path"
	"slices"
)

// maxRenamePairs is how many pairs of files are compared by their lines. With more, only equal files are paired.
const maxRenamePairs = 250_000

// leastSimilarity is the share of two files, in percent, that must be equal for one to be the other, renamed.
const leastSimilarity = 50

// pairRenames joins a deleted and an added file into one change, if they are equal or much alike.
// It takes and returns changes in the order of their paths. A link or an empty file is never renamed.
func pairRenames(ctx context.Context, contents *library, changes []change) ([]change, error) {
	var deleted, added []*change
	changes = slices.Clone(changes)
	for i := range changes {
		if c := &changes[i]; !c.after.exists() && c.before.Size > 0 {
			deleted = append(deleted, c)
		} else if !c.before.exists() && c.after.Size > 0 {
			added = append(added, c)
		}
	}
	gone := map[string]bool{}
	join := func(from, to *change) {
		if !gone[from.path] && to.from == "" {
			gone[from.path], to.from, to.before = true, from.path, from.before
		}
	}
	// Among equal files, those of the same name come first.
	for _, nameOf := range []func(string) string{path.Base, func(string) string { return "" }} {
		type key struct {
			contentKey
			name string
		}
		waiting := map[key][]*change{}
		for _, c := range deleted {
			k := key{contentKey{c.before.Sum, c.before.Size}, nameOf(c.path)}
			waiting[k] = append(waiting[k], c)
		}
		for _, c := range added {
			if k := (key{contentKey{c.after.Sum, c.after.Size}, nameOf(c.path)}); len(waiting[k]) > 0 {
				join(waiting[k][0], c)
				waiting[k] = waiting[k][1:]
			}
		}
		deleted = slices.DeleteFunc(deleted, func(c *change) bool { return gone[c.path] })
		added = slices.DeleteFunc(added, func(c *change) bool { return c.from != "" })
	}
	if count := len(deleted) * len(added); count > 0 && count <= maxRenamePairs {
		pairs, err := similarPairs(ctx, contents, deleted, added)
		if err != nil {
			return nil, err
		}
		for _, p := range pairs {
			join(p.from, p.to)
		}
	}
	return slices.DeleteFunc(changes, func(c change) bool { return gone[c.path] }), nil
}

type pair struct {
	from, to   *change
	similarity int64
}

// similarPairs returns the most alike first.
func similarPairs(ctx context.Context, contents *library, deleted, added []*change) (pairs []pair, err error) {
	var entries []entry
	for _, c := range deleted {
		entries = append(entries, c.before)
	}
	for _, c := range added {
		entries = append(entries, c.after)
	}
	if err := contents.fetch(ctx, textSized(entries)...); err != nil {
		return nil, err
	}
	seed, prints := maphash.MakeSeed(), make([][]hashedLine, len(entries))
	for i, e := range entries {
		lines, _, err := contents.text(ctx, e)
		if err != nil {
			return nil, err
		}
		for _, line := range lines {
			prints[i] = append(prints[i], hashedLine{maphash.String(seed, line), int64(len(line))})
		}
		slices.SortFunc(prints[i], func(a, b hashedLine) int { return cmp.Compare(a.hash, b.hash) })
	}
	for i, from := range deleted {
		for j, to := range added {
			if similarity := 100 * sharedBytes(prints[i], prints[len(deleted)+j]) / max(from.before.Size, to.after.Size); similarity >= leastSimilarity {
				pairs = append(pairs, pair{from, to, similarity})
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b pair) int { return cmp.Compare(b.similarity, a.similarity) })
	return pairs, nil
}

func textSized(entries []entry) []entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.Size > maxTextBytes })
}

type hashedLine struct {
	hash uint64
	size int64
}

// sharedBytes takes lines in the order of their hashes.
func sharedBytes(a, b []hashedLine) (shared int64) {
	for len(a) > 0 && len(b) > 0 {
		switch {
		case a[0].hash < b[0].hash:
			a = a[1:]
		case a[0].hash > b[0].hash:
			b = b[1:]
		default:
			shared, a, b = shared+a[0].size, a[1:], b[1:]
		}
	}
	return shared
}
