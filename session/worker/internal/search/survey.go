package search

import (
	"context"
	"iter"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"a13n-sandbox/session/worker/internal/search/walk"
)

const (
	// maxSurveyors bounds the memory of a search on a large machine.
	maxSurveyors = 8
	// batchFiles is how many files a surveyor gets at once. Waking a goroutine costs more than searching a small file.
	batchFiles = 32
	// batchesAhead is how far each surveyor may get ahead of the page.
	batchesAhead = 8
)

// A tally is what the survey learnt about one file.
type tally struct {
	path string
	// omitted is the walk's count when it reached the file.
	omitted uint64
	matches uint64
	err     error
}

type batch struct {
	tallies []tally
	// done is closed when the tallies are filled in.
	done chan struct{}
}

// survey counts the matches in the tree's files in parallel, and yields the
// counts in the tree's order. Keeping counts, and not matches, bounds memory
// at any offset. When the loop over it ends, so have all its goroutines.
func (s *search) survey(ctx context.Context, tree *walk.Walk) iter.Seq[tally] {
	return func(yield func(tally) bool) {
		var running sync.WaitGroup
		defer running.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()

		surveyors := min(runtime.GOMAXPROCS(0), maxSurveyors)
		window := surveyors * batchesAhead
		work := make(chan *batch, window)
		defer close(work)
		for range surveyors {
			running.Go(func() { s.surveyBatches(ctx, work) })
		}
		var pending []*batch
		// drain yields what is ready, and waits while more than keep batches are pending.
		drain := func(keep int) bool {
			for ; len(pending) > keep || len(pending) > 0 && pending[0].isDone(); pending = pending[1:] {
				<-pending[0].done
				for _, t := range pending[0].tallies {
					if !yield(t) {
						return false
					}
				}
			}
			return true
		}
		for b := range s.batches(ctx, tree) {
			work <- b
			if pending = append(pending, b); !drain(window - 1) {
				return
			}
		}
		drain(0)
	}
}

// batches yields the files to search. The first batches are small, so that even a few large files are spread over the surveyors.
func (s *search) batches(ctx context.Context, tree *walk.Walk) iter.Seq[*batch] {
	return func(yield func(*batch) bool) {
		size := 1
		var tallies []tally
		for entry := range tree.Entries(ctx) {
			if entry.Type != unix.S_IFREG || !s.include.Match(ctx, entry.Relative) {
				continue
			}
			if tallies = append(tallies, tally{path: entry.Path, omitted: tree.Omitted}); len(tallies) < size {
				continue
			}
			if !yield(&batch{tallies: tallies, done: make(chan struct{})}) {
				return
			}
			size = min(size+1, batchFiles)
			tallies = make([]tally, 0, size)
		}
		yield(&batch{tallies: tallies, done: make(chan struct{})})
	}
}

func (s *search) surveyBatches(ctx context.Context, work <-chan *batch) {
	files := s.newScanner(unix.O_NOFOLLOW)
	for b := range work {
		for i := range b.tallies {
			t := &b.tallies[i]
			if t.err = ctx.Err(); t.err != nil {
				continue
			}
			t.err = files.scan(ctx, t.path, func([]byte, int) bool {
				t.matches++
				// One match past the offset shows that the file has to be read for the page.
				return t.matches <= s.params.GetOffset()
			})
		}
		close(b.done)
	}
}

func (b *batch) isDone() bool {
	select {
	case <-b.done:
		return true
	default:
		return false
	}
}
