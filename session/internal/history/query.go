package history

import (
	"context"
	"io"
	"slices"
	"sort"

	"google.golang.org/protobuf/proto"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/proto/wire"
)

// A page counts the bytes that are left in a response, in any of its encodings.
type page struct {
	room    int
	isBegun bool
}

// newPage allows half of ResponseBytes, and leaves the other half for the rest of the response.
func (h *History) newPage() *page { return &page{room: h.options.ResponseBytes / 2} }

// takes charges item to the page, and reports whether it fits. The first item always does.
// Its size in JSON is estimated as twice its binary size plus extra.
func (p *page) takes(item proto.Message, extra int) bool {
	p.room -= 2*proto.Size(item) + extra
	fits := p.room >= 0 || !p.isBegun
	p.isBegun = true
	return fits
}

// jsonBytes covers the names of the fields of one step, change or host.
const jsonBytes = 192

// List serves history.list.
func (h *History) List(ctx context.Context, params *eipv1.HistoryListParams) (*eipv1.HistoryListResult, error) {
	if err := h.lockBegun(ctx); err != nil {
		return nil, err
	}
	defer h.unlock()
	result, room := &eipv1.HistoryListResult{Current: h.current.number, Hosts: describeHosts(h.newHosts())}, h.newPage()
	inForce := map[*step]bool{}
	for _, s := range h.ancestry(h.current) {
		inForce[s] = true
	}
	for _, s := range h.from(params.GetFrom()) {
		described := h.describe(s, h.options.Workspace)
		described.Undone = !inForce[s]
		// JSON has six bytes for a control character.
		if result.More = !room.takes(described, 4*len(s.label)+jsonBytes*(1+len(described.GetSample())+len(s.hosts))); result.GetMore() {
			break
		}
		result.Steps = append(result.Steps, described)
	}
	return result, nil
}

func (h *History) describeOne(s *step) *eipv1.Step {
	described := h.describe(s, h.options.Workspace)
	later := h.current
	for later.number > s.number {
		later = h.find(later.parent)
	}
	described.Undone = later != s
	return described
}

// lookUp returns a step, or an error that says why it does not exist.
func (h *History) lookUp(number uint64) (*step, error) {
	switch s := h.find(number); {
	case s != nil:
		return s, nil
	case number >= h.next:
		return nil, wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "there is no step %d: the last is %d", number, h.steps[len(h.steps)-1].number)
	default:
		return nil, wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "step %d is no longer kept by itself: the history outgrew its budget", number)
	}
}

// A comparison is the listed changes between two steps.
type comparison struct {
	from, to      uint64
	workspaceOnly bool
	changes       []change
}

// Changes serves history.changes.
func (h *History) Changes(ctx context.Context, params *eipv1.HistoryChangesParams) (*eipv1.HistoryChangesResult, error) {
	if err := h.lockBegun(ctx); err != nil {
		return nil, err
	}
	defer h.unlock()
	from, err := h.lookUp(params.GetFrom())
	if err != nil {
		return nil, err
	}
	var to *step
	if params.To != nil {
		to, err = h.lookUp(params.GetTo())
	} else {
		_, err = h.record(ctx, caption{cause: eipv1.StepCause_FOUND})
		to = h.current
	}
	if err != nil {
		return nil, err
	}
	compared := h.compare(from, to, params.GetWorkspaceOnly())
	result, room, after := &eipv1.HistoryChangesResult{To: h.describeOne(to)}, h.newPage(), string(params.GetAfter())
	h.listed = nil
	for _, c := range compared.changes[sort.Search(len(compared.changes), func(i int) bool { return compared.changes[i].path > after }):] {
		described := c.describe()
		if !room.takes(described, jsonBytes) {
			result.More, h.listed = true, compared
			break
		}
		result.Changes = append(result.Changes, described)
	}
	return result, nil
}

func (h *History) compare(from, to *step, workspaceOnly bool) *comparison {
	if c := h.listed; c != nil && c.from == from.number && c.to == to.number && c.workspaceOnly == workspaceOnly {
		return c
	}
	changes := slices.DeleteFunc(h.addRoute(changeSet{}, from, to).sorted(), func(c change) bool {
		return c.isOnlyOfTime() || workspaceOnly && !subpath.Within(h.options.Workspace, c.path) || !h.files.covers(c.path)
	})
	return &comparison{from.number, to.number, workspaceOnly, changes}
}

// Read checks the params of history.read, and returns the work that writes its stream. Steps can be made meanwhile.
func (h *History) Read(ctx context.Context, params *eipv1.HistoryReadParams) (func(context.Context, io.Writer) error, error) {
	if err := h.lockBegun(ctx); err != nil {
		return nil, err
	}
	defer h.unlock()
	stored := h.contents
	for _, sum := range params.GetSha256() {
		if len(sum) != len(digest{}) {
			return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "a SHA-256 has %d bytes", len(digest{}))
		} else if !stored.has(digest(sum)) {
			return nil, wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "the history has no content with the SHA-256 %x", sum)
		}
	}
	return func(ctx context.Context, w io.Writer) error {
		for _, sum := range params.GetSha256() {
			if err := stored.copyTo(ctx, w, digest(sum)); err != nil {
				return wordFailure(err)
			}
		}
		return nil
	}, nil
}
