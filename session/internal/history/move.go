package history

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/freeze"
	"a13n-sandbox/proto/wire"
)

const (
	// maxRedo bounds how many moves redo can take back.
	maxRedo = 1024
	// maxNamed bounds each list in the result of a move.
	maxNamed = 32
)

// Move serves history.move. Once it has begun to write, it is not cancelled.
func (h *History) Move(ctx context.Context, params *eipv1.HistoryMoveParams) (*eipv1.HistoryMoveResult, error) {
	if err := h.lockBegun(ctx); err != nil {
		return nil, err
	}
	defer h.unlock()
	h.gate.Lock()
	defer h.gate.Unlock()
	frozen, err := freeze.Below(ctx, h.options.Workers())
	if err != nil {
		return nil, err
	}
	defer frozen.Thaw()
	h.options.Settle()
	if _, err := h.record(ctx, caption{cause: eipv1.StepCause_FOUND}); err != nil {
		return nil, err
	}
	from := h.current
	move, err := h.choose(params)
	if err != nil {
		return nil, err
	}
	to := h.find(move.target)
	planned := h.files.plan(h.wayTo(to))
	result := new(eipv1.HistoryMoveResult)
	writers := slices.DeleteFunc(findWriters(frozen.Processes), func(w writer) bool { return !planned.replaces(w.path) })
	result.Writers = describeWriters(writers)

	if result.Moved = len(writers) == 0 || params.GetKill(); result.GetMoved() {
		if err := h.commit(move); err != nil {
			return nil, err
		}
		for _, w := range writers {
			// The writer is frozen, so it writes nothing more, however long it takes to die.
			if err := unix.Kill(w.pid, unix.SIGKILL); err != nil && !errors.Is(err, unix.ESRCH) {
				return nil, fmt.Errorf("end the process that writes %q: %w", w.path, err)
			}
		}
		if err := h.carryOut(planned); err != nil {
			return nil, err
		}
		result.Restored = uint64(len(planned.edits))
		for _, at := range planned.tooLarge[:min(len(planned.tooLarge), maxNamed)] {
			result.TooLarge = append(result.TooLarge, []byte(at))
		}
	}
	result.From, result.To = h.describeOne(from), h.describeOne(to)
	return result, nil
}

// AwaitMove returns once no move is under way, so that a new command does not see half-restored files. h may be nil.
func (h *History) AwaitMove() {
	if h != nil {
		h.gate.RLock()
		defer h.gate.RUnlock()
	}
}

func (h *History) choose(params *eipv1.HistoryMoveParams) (*intent, error) {
	move := &intent{target: params.GetStep(), redo: slices.Clone(h.redo), draft: newDraftName()}
	switch params.GetWay() {
	case eipv1.HistoryWay_REDO:
		for len(move.redo) > 0 {
			last := len(move.redo) - 1
			if move.target, move.redo = move.redo[last], move.redo[:last]; h.find(move.target) != nil && move.target != h.current.number {
				return move, nil
			}
		}
		return nil, wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "there is nothing to redo")
	case eipv1.HistoryWay_UNDO:
		if move.target = h.current.parent; h.current.number == 0 {
			return nil, wire.Errorf(eipv1.ErrorType_NOT_FOUND_OR_DENIED, "there is nothing to undo: the files are as at the start")
		}
	case eipv1.HistoryWay_TO:
		if _, err := h.lookUp(move.target); err != nil {
			return nil, err
		}
	default:
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "way must be undo, redo or to")
	}
	if move.target != h.current.number {
		move.redo = append(move.redo[max(0, len(move.redo)+1-maxRedo):], h.current.number)
	}
	return move, nil
}

// wayTo returns the changes that lead from the files, as last seen, to a step.
func (h *History) wayTo(target *step) changeSet {
	way := changeSet{}
	for _, c := range h.files.pending {
		way.add(c.reversed())
	}
	return h.addRoute(way, h.current, target)
}

func describeWriters(writers []writer) (described []*eipv1.FileWriter) {
	isNamed := map[writer]bool{}
	for _, w := range writers {
		if w.isMapping = false; !isNamed[w] && len(described) < maxNamed {
			isNamed[w], described = true, append(described, w.describe())
		}
	}
	return described
}

// carryOut performs the move that h.moving records, and then reads the files again to record the result.
func (h *History) carryOut(planned plan) error {
	move, target := h.moving, h.find(h.moving.target)
	failures := h.files.restore(planned, move.draft)
	if _, err := h.refresh(context.Background(), planned.largestFile(h.budget)); err != nil {
		return err
	}
	arrived, pending := h.position(), changeSet{}
	arrived.current, arrived.redo, arrived.excused = move.target, move.redo, nil
	for _, c := range h.wayTo(target) {
		if h.files.covers(c.path) {
			pending.add(c.reversed())
		}
	}
	excuse := func(at string) {
		if c, differs := pending[at]; differs {
			arrived.excused = append(arrived.excused, c)
		}
	}
	for _, e := range planned.edits {
		excuse(e.path)
		h.spent += displaced(e.change)
	}
	for _, at := range planned.tooLarge {
		excuse(at)
	}
	if err := h.commit(arrived); err != nil {
		return err
	}
	if h.files.pending = pending; len(failures) == 0 {
		return nil
	}
	first := slices.Min(slices.Collect(maps.Keys(failures)))
	return wordFailure(fmt.Errorf("the files are at step %d, except for %d that could not be restored: %q: %w", move.target, len(failures), first, failures[first]))
}

// largestFile returns the size of the largest file that p writes, or floor if that is more.
// A restored file is thus kept even if the budget has since shrunk below its size.
func (p plan) largestFile(floor int64) int64 {
	for _, e := range p.edits {
		if e.after.isKept() {
			floor = max(floor, e.after.size)
		}
	}
	return floor
}

// isHalfMoved reports whether the files differ from the current step only as the unfinished move has made them.
func (h *History) isHalfMoved() bool {
	route := h.addRoute(changeSet{}, h.current, h.find(h.moving.target))
	for at, c := range h.files.pending {
		wanted, isOnRoute := route[at]
		isOnItsWay := isOnRoute && (c.after == nil || c.after.isDirectory() || sameContent(c.after, wanted.after))
		if h.needsStep(c) && !isOnItsWay && path.Base(at) != h.moving.draft {
			return false
		}
	}
	return true
}
