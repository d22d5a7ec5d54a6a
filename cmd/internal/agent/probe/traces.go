package probe

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"a13n-sandbox/cmd/internal/sandbox"
	"a13n-sandbox/proto/client"
	eipv1 "a13n-sandbox/proto/eip/v1"
)

// markPatience is how long a watch gets to report its mark.
const markPatience = 5 * time.Second

// A fileWatch collects the changes in one folder of a sandbox. The kernel reports them, so a forged time hides none.
type fileWatch struct {
	session *client.Session
	watcher *client.Watcher
	// mark is a directory that finish makes. Once that is reported, so is all before it.
	folder, mark string

	done chan struct{}
	// These are valid once done is closed.
	changed map[string]bool
	isWhole bool
}

// watchFiles ends with ctx or the sandbox. ignore has patterns as in a .gitignore in folder.
func watchFiles(ctx context.Context, session *client.Session, folder string, ignore []string) (*fileWatch, error) {
	watcher, err := session.Watch(ctx, &eipv1.WatchOpenParams{Path: folder, Ignore: ignore})
	if err != nil {
		return nil, fmt.Errorf("watch %s: %w", folder, err)
	}
	w := &fileWatch{session: session, watcher: watcher, folder: folder, mark: path.Join(folder, sandbox.RandomWord()), done: make(chan struct{}), changed: map[string]bool{}}
	go w.collect()
	return w, nil
}

func (w *fileWatch) collect() {
	defer close(w.done)
	for hasLost := false; ; {
		switch event, err := w.watcher.Next(); {
		case err != nil:
			return
		case event.GetPath() == w.mark:
			w.isWhole = !hasLost
			return
		case event.GetChange() == eipv1.Change_OVERFLOW, len(w.changed) == maxNames:
			hasLost = true
		case !event.GetDirectory() || event.GetChange() != eipv1.Change_CREATED:
			w.changed[clip(event.GetPath(), maxNameBytes)] = true
		}
	}
}

// finish returns the paths in order. FOLDER/** among them says that there may be more.
func (w *fileWatch) finish(ctx context.Context) []string {
	if _, err := w.session.FileMkdir(ctx, &eipv1.FileMkdirParams{Path: w.mark}); err == nil {
		select {
		case <-w.done:
		case <-time.After(markPatience):
		}
	}
	_ = w.watcher.Close() // the sandbox is about to end
	if <-w.done; !w.isWhole {
		w.changed[w.folder+"/**"] = true
	}
	return slices.Sorted(maps.Keys(w.changed))
}

// hostsTried returns each once, or twice if it was both allowed and denied. Those that were denied come first.
func hostsTried(ctx context.Context, session *client.Session) (hosts []Host, _ error) {
	result, err := session.EgressDecisions(ctx, &eipv1.EgressDecisionsParams{})
	if err != nil {
		return nil, fmt.Errorf("ask which hosts were tried: %w", err)
	}
	for _, decision := range result.GetDecisions() {
		hosts = append(hosts, Host{clip(decision.GetHost(), maxNameBytes), decision.GetAllowed()})
	}
	// The daemon keeps only so many denials, and as many of the others.
	const keptDecisions = 256
	for _, allowed := range []bool{false, true} {
		if len(slices.DeleteFunc(slices.Clone(hosts), func(h Host) bool { return h.Allowed != allowed })) >= keptDecisions {
			hosts = append(hosts, Host{"*", allowed})
		}
	}
	rank := map[bool]int{true: 1}
	slices.SortFunc(hosts, func(a, b Host) int { return cmp.Or(rank[a.Allowed]-rank[b.Allowed], strings.Compare(a.Host, b.Host)) })
	hosts = slices.Compact(hosts)
	return hosts[:min(len(hosts), maxNames)], nil
}
