package review

import (
	"crypto/sha256"

	"a13n-sandbox/cmd/internal/hostnames"
	"a13n-sandbox/proto/nofollow"
)

// as returns an entry of the project's with what Windows cannot show of it taken from like:
// whether it is executable, and whether it is the file by which Git stands in for that link.
func (e entry) as(like entry) entry {
	switch {
	case nofollow.HasModes || e.Kind != regular:
		return e
	case like.Kind == symlink && e.Sum == sha256.Sum256([]byte(like.Target)):
		return like
	case like.Kind == regular:
		return e.withExecutable(like.isExecutable())
	default:
		return e
	}
}

// shows reports whether an entry of the project's is other, as far as this machine can tell.
func (e entry) shows(other entry) bool { return e.as(other).same(other) }

func (t projectTarget) findLike(path string, like entry) (entry, error) {
	e, err := t.find(path)
	return e.as(like), err
}

func (t projectTarget) checkNames(writes []change) (hostnames.Refusals, error) {
	var arriving []string
	removed := map[string]bool{}
	for _, w := range writes {
		if removed[w.path] = !w.after.exists(); w.after.exists() {
			arriving = append(arriving, w.path)
		}
	}
	return hostnames.Check(t.path, arriving, func(name string) bool { return removed[name] })
}

func (t workspaceTarget) findLike(path string, _ entry) (entry, error) { return t.find(path) }

// checkNames refuses none: a workspace holds any name.
func (workspaceTarget) checkNames([]change) (hostnames.Refusals, error) { return nil, nil }

// refuseNames refuses each outcome that writes a name which the target cannot take.
func (m *merger) refuseNames(p plan) (refused bool, _ error) {
	refusals, err := m.target.checkNames(p.writes)
	for _, o := range p.outcomes {
		for _, w := range o.writes {
			if refusal := refusals.Of(w.path); refusal != nil && w.after.exists() {
				if o.refuse(NameRefused); refusal.Clash {
					o.refuse(NameClash)
				}
				refused = true
			}
		}
	}
	return refused, err
}
