package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/historydir"
	"a13n-sandbox/proto/subpath"
	"a13n-sandbox/proto/wire"
	"a13n-sandbox/session/internal/shortage"
)

// maxLeftOut bounds the paths that are left out, over all calls of history.start.
const maxLeftOut = 1024

// Options say what a History covers, and where it is kept.
type Options struct {
	// Directory is the store. It exists, and only one History at a time can use it.
	Directory string
	// Workspace is the Path of one of the Trees.
	Workspace string
	Trees     []Tree
	// Excluded are paths in the Trees at which Sessions see other files than the daemon does, or none.
	Excluded []string
	// ResponseBytes bounds a page.
	ResponseBytes int

	// Workers returns the processes whose descendants can change the files.
	Workers func() []int
	// Settle waits for what the daemon itself is doing to the files.
	Settle func()
	Log    *zap.Logger
}

// A History is the steps of one Device. It holds nothing and does nothing until it is started, or resumed from its store.
type History struct {
	options Options
	// gate is locked during each move, for AwaitMove to wait on.
	gate sync.RWMutex
	// published is a copy of the settings for callers that must not wait for lock. It is nil until the history has begun.
	published atomic.Pointer[settings]
	pause     pauseTimer

	hostsMu sync.Mutex
	// hosts were reached or denied since the last step.
	hosts []host

	// lock guards the fields below. It is a channel so that it can be waited for with a context.
	lock chan struct{}
	// isLoaded says that the store has been read, or found empty. files is nil until the history has begun.
	isLoaded bool
	files    *files
	// held is the store's directory, which is locked.
	held     *os.File
	contents *contents
	journal  *journal
	state
	// spent is an upper bound on the bytes counted against the budget.
	spent int64
	// found is the number of the step that was made on resuming, or zero.
	found uint64
	// listed is the comparison whose next page is expected, or nil.
	listed *comparison
}

// New returns a History. It touches no file.
func New(options Options) *History {
	h := &History{options: options, lock: make(chan struct{}, 1)}
	h.pause.fire = h.endPause
	return h
}

// Close stops watching, and lets go of the store. No call may follow.
func (h *History) Close() {
	h.lock <- struct{}{}
	defer func() { <-h.lock }()
	h.release()
	h.isLoaded = true
}

// release returns h to how it was before the history began.
func (h *History) release() {
	h.published.Store(nil)
	if h.files != nil {
		h.files.close()
	}
	h.pause.stop()
	if h.held != nil {
		h.contents.closeShared()
		h.journal.close()
		_ = h.contents.store.Close()
		_ = h.held.Close()
	}
	h.files, h.held, h.state = nil, nil, state{}
}

// Resume takes up the history that the store has, if any, and makes a step of what has changed since its last.
// It must come before any command runs. Only the first call does anything. h may be nil.
func (h *History) Resume(ctx context.Context) {
	if h == nil || h.published.Load() != nil {
		return
	}
	if err := h.lockLoaded(context.WithoutCancel(ctx)); err != nil {
		h.options.Log.Warn("cannot resume the history", zap.Error(err))
		return
	}
	h.unlock()
}

func (h *History) lockLoaded(ctx context.Context) error {
	select {
	case h.lock <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	if h.isLoaded {
		return nil
	}
	if err := h.load(ctx); err != nil {
		h.release()
		<-h.lock
		return wordFailure(fmt.Errorf("cannot open the history: %w", err))
	}
	h.isLoaded = true
	return nil
}

func (h *History) lockBegun(ctx context.Context) error {
	if err := h.lockLoaded(ctx); err != nil {
		return err
	} else if h.files == nil {
		h.unlock()
		return wire.Errorf(eipv1.ErrorType_CONFLICT, "the history has not begun").WithField("", wire.DetailNoHistory)
	}
	return nil
}

// unlock trims the history if it is over budget, and releases lock.
// Trimming only here keeps a step from being merged away during a call that names it.
func (h *History) unlock() {
	if h.files != nil && h.spent > h.budget {
		if err := h.trim(); err != nil {
			h.options.Log.Warn("cannot bring the history within its budget", zap.Error(err))
		}
	}
	<-h.lock
}

func (h *History) openStore() error {
	store, err := os.OpenRoot(h.options.Directory)
	if err != nil {
		return err
	}
	held, err := store.Open(".")
	if err != nil {
		return errors.Join(err, store.Close())
	}
	h.held, h.contents, h.journal = held, &contents{store: store}, &journal{store: store}
	if errors.Is(unix.Flock(int(held.Fd()), unix.LOCK_EX|unix.LOCK_NB), unix.EWOULDBLOCK) {
		return fmt.Errorf("another daemon uses %s", h.options.Directory)
	}
	return nil
}

// track prepares to follow the files, from the contents that the journal has named.
func (h *History) track(leftOut []string) (err error) {
	if err := h.contents.load(h.stored); err != nil {
		return err
	}
	h.stored = nil
	if h.files, err = openFiles(h.options.Trees, h.contents, newWatcher(h.noteActivity)); err != nil {
		return err
	}
	h.files.exclude(h.options.Excluded)
	h.files.leaveOut(leftOut)
	return nil
}

func (h *History) load(ctx context.Context) error {
	if _, err := os.Lstat(path.Join(h.options.Directory, historydir.Journal)); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := h.openStore(); err != nil {
		return err
	}
	loaded, dropped, err := h.journal.open()
	if err != nil {
		return err
	} else if dropped > 0 {
		h.options.Log.Warn("the end of the history's journal was unfinished or damaged", zap.Int("bytes", dropped))
	}
	h.state = *loaded
	h.hostsMu.Lock()
	h.hosts = slices.Clone(h.traffic.hosts)
	h.hostsMu.Unlock()
	if err := h.track(h.leftOut); err != nil {
		return err
	}
	for _, s := range h.ancestry(h.current) {
		for _, c := range s.changes {
			if err := h.files.assume(c); err != nil {
				return err
			}
		}
	}
	h.spent = h.weigh().weight
	h.publish()
	if err := h.catchUp(ctx); err != nil {
		// The steps can still be listed and read, and the next step tries again.
		h.options.Log.Warn("cannot record what has changed since the last step", zap.Error(err))
	}
	return nil
}

// catchUp finishes a move that was killed, or else records what has changed while no daemon watched.
func (h *History) catchUp(ctx context.Context) error {
	proofs := loadProofs(h.contents.store)
	h.files.proofs = proofs
	_, err := h.refresh(ctx, h.budget)
	if h.files.proofs = nil; err != nil {
		return err
	}
	if int64(len(proofs)) > 2*h.files.nodes.Load() {
		h.files.rewriteProofs()
	}
	if h.moving != nil && h.isHalfMoved() {
		return h.carryOut(h.files.plan(h.wayTo(h.find(h.moving.target))))
	}
	isRecorded, err := h.conclude(caption{cause: eipv1.StepCause_FOUND})
	if isRecorded {
		h.found = h.current.number
	}
	return err
}

func (h *History) publish() {
	h.published.Store(new(h.settings))
	h.pollIfUnwatched()
}

// Start serves history.start.
func (h *History) Start(ctx context.Context, params *eipv1.HistoryStartParams) (*eipv1.HistoryStartResult, error) {
	if path.Clean(params.GetWorkspace()) != h.options.Workspace {
		return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "this daemon keeps the history of %q, as its setting history.workspace says", h.options.Workspace)
	}
	if err := h.lockLoaded(ctx); err != nil {
		return nil, err
	}
	defer h.unlock()
	next, err := h.settingsFrom(params)
	if err != nil {
		return nil, err
	}
	if h.files != nil {
		err = h.commit(next)
	} else if err = h.begin(ctx, next, params.GetBase()); err != nil {
		h.release()
	}
	if err != nil {
		return nil, wordFailure(err)
	}
	h.files.leaveOut(next.leftOut)
	h.listed = nil
	h.publish()
	h.noteActivity() // so that changes made before this call also end in a pause step
	return new(eipv1.HistoryStartResult), nil
}

// settingsFrom returns the settings that params ask for.
// Paths that are already left out stay so: if one were covered again it would look newly created, and an undo would remove it.
func (h *History) settingsFrom(params *eipv1.HistoryStartParams) (*settings, error) {
	next := &settings{
		leftOut: slices.Clone(h.leftOut), turnHosts: params.GetTurnHosts(), onPause: params.GetOnPause(),
		budget: int64(min(cmp.Or(params.GetBudgetBytes(), defaultBudget), math.MaxInt64/2)),
	}
	for _, at := range params.GetLeftOut() {
		if at = path.Clean(at); !path.IsAbs(at) || subpath.Within(at, h.options.Workspace) {
			return nil, wire.Errorf(eipv1.ErrorType_INVALID_PARAMS, "%q cannot be left out: name an absolute path that does not hold the workspace", at)
		} else if !slices.Contains(next.leftOut, at) {
			next.leftOut = append(next.leftOut, at)
		}
	}
	if len(next.leftOut) > maxLeftOut {
		return nil, wire.Errorf(eipv1.ErrorType_QUOTA_EXCEEDED, "at most %d paths can be left out of a history", maxLeftOut)
	}
	return next, nil
}

// begin makes step 0, which the budget does not bound.
func (h *History) begin(ctx context.Context, first *settings, base string) error {
	if err := h.openStore(); err != nil {
		return err
	}
	if err := h.track(first.leftOut); err != nil {
		return err
	}
	_, err := h.refresh(ctx, math.MaxInt64)
	if err == nil {
		start := &step{unixNano: time.Now().UnixNano(), caption: caption{cause: eipv1.StepCause_START, base: base}, changes: h.files.pending.sorted()}
		err = h.commit(first, start)
	}
	if err != nil {
		return errors.Join(err, h.contents.load(nil)) // which frees what has been copied
	}
	h.files.pending, h.spent = changeSet{}, 0
	return nil
}

// commit adds records to the journal, after the contents that they may name, and then to the state.
func (h *History) commit(records ...record) error {
	written := records
	if len(h.contents.fresh) > 0 {
		written = append([]record{&inventory{h.contents.fresh}}, records...)
	}
	if err := h.journal.append(written...); err != nil {
		return wordFailure(fmt.Errorf("cannot write the history's journal: %w", err))
	}
	// Some of these may belong to no step, and only a trim frees them.
	for _, content := range h.contents.fresh {
		h.spent += content.size
	}
	h.contents.markJournaled()
	for _, r := range records {
		if err := r.applyTo(&h.state); err != nil {
			return err
		}
	}
	return nil
}

// wordFailure gives an error of the system the type that tells a Host what to do.
func wordFailure(err error) error {
	switch {
	case err == nil || wire.TypeOf(err) != eipv1.ErrorType_UNSPECIFIED || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded):
		return err
	case errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) || errors.Is(err, errTooManyEntries):
		return wire.Errorf(eipv1.ErrorType_QUOTA_EXCEEDED, "%v: remove some files, and try again", err).WithHint(eipv1.RetryHint_AFTER_CAPACITY)
	case errors.Is(err, errLostContent):
		return wire.Errorf(eipv1.ErrorType_INTEGRITY_MISMATCH, "%v", err)
	default:
		return wire.Errorf(shortage.BusyOr(eipv1.ErrorType_INTERNAL_ERROR, err), "%v", err)
	}
}
