// Package lift lets a Session rename a directory that lies in an overlay's lower layer.
//
// An overlay in a user namespace answers such a rename with EXDEV. So the Session's seccomp filter holds each
// rename until the daemon has looked at it. If it needs to, the daemon lifts the directory: it puts in its place
// one that has the same entries and attributes, and lies in the upper layer alone. Then the kernel carries out
// the caller's own call, and makes every decision about it.
//
// The caller can change its arguments meanwhile, and gains nothing: a lift has only the caller's rights.
package lift

import (
	"errors"
	"os"
	"sync"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"a13n-sandbox/session/internal/confine"
)

// A Lifter serves all Sessions of a Device.
type Lifter struct {
	log     *zap.Logger
	journal journal
	// isPrivileged says that the daemon may have rights over the machine's files that a caller lacks.
	isPrivileged bool
	// lifting is held through each lift, since Sessions may share an overlay.
	lifting sync.Mutex
}

// New returns a Lifter. If this process's root is an overlay that outlasts it, New first
// repairs the lifts that a kill interrupted, and so must be called before any Session opens.
func New(log *zap.Logger, hasLastingRoot bool) *Lifter {
	l := &Lifter{log: log, journal: journal{isKept: hasLastingRoot}, isPrivileged: os.Geteuid() == 0 && !hasLastingRoot}
	if err := l.journal.recover(); err != nil {
		log.Warn("cannot mend an interrupted rename", zap.Error(err))
	}
	return l
}

// Settle waits for the lift that is under way, whichever Session it is for.
func (l *Lifter) Settle() {
	l.lifting.Lock()
	defer l.lifting.Unlock()
}

// A Watch answers one Session's renames.
type Watch struct {
	lifter   *Lifter
	listener *listener
	// busy is held shared through each lift.
	busy sync.RWMutex
}

// Watch takes over the listener of a Session's filter. It ends with the last process under that filter.
func (l *Lifter) Watch(file *os.File) (*Watch, error) {
	listener, err := newListener(file)
	if err != nil {
		return nil, err
	}
	w := &Watch{lifter: l, listener: listener}
	go w.serve()
	return w, nil
}

// Settle waits for the lifts that are under way. w may be nil.
func (w *Watch) Settle() {
	if w != nil {
		w.busy.Lock()
		defer w.busy.Unlock()
	}
}

func (w *Watch) serve() {
	defer w.listener.close()
	var lifts sync.WaitGroup
	defer lifts.Wait()
	err := w.listener.each(func(n notification) {
		job := w.lifter.examine(n)
		if job == nil {
			w.listener.answer(n, 0)
			return
		}
		// Lift on another goroutine, so that other renames are answered meanwhile.
		lifts.Go(func() {
			defer job.close()
			w.listener.answer(n, w.run(job, func() bool { return w.listener.isPending(n) }))
		})
	})
	if err != nil {
		w.lifter.log.Error("cannot hear of a Session's renames", zap.Error(err))
	}
}

// run returns the error to give the caller, or zero to leave the answer to the kernel.
func (w *Watch) run(j *job, isWanted func() bool) unix.Errno {
	w.busy.RLock()
	defer w.busy.RUnlock()
	w.lifter.lifting.Lock()
	defer w.lifter.lifting.Unlock()
	for _, directory := range j.directories {
		// This also shows that the PID was still the caller's when it was examined.
		if !isWanted() {
			return 0
		}
		err := w.lifter.lift(directory, j.rights, isWanted)
		if errno, _ := errors.AsType[unix.Errno](err); errno == unix.ENOSPC || errno == unix.EDQUOT {
			return errno
		} else if err != nil {
			return 0
		}
	}
	return 0
}

func (l *Lifter) lift(directory entry, as rights, isWanted func() bool) error {
	h := newHolder(directory.parent)
	if err := l.journal.add(h); err != nil {
		return err
	}
	err := as.do(func() error { return h.lift(directory.name, isWanted) })
	if h.exists() {
		l.log.Warn("a rename that failed has left files aside", zap.String("name", h.name), zap.Error(err))
	} else {
		l.journal.remove(h.name)
	}
	return err
}

// A job has the directories that may keep one rename from succeeding.
type job struct {
	rights      rights
	directories []entry
}

func (j *job) close() {
	for _, directory := range j.directories {
		directory.close()
	}
}

// examine returns the job for a rename, or nil if no lift would help or the caller cannot be inspected.
func (l *Lifter) examine(n notification) *job {
	call, isRename := confine.RenameOf(n.Arch, n.Call, n.Arguments)
	if !isRename {
		return nil
	}
	c, err := openCaller(int(n.PID))
	if err != nil {
		return nil
	}
	defer c.close()
	exchanges := call.Flags&unix.RENAME_EXCHANGE != 0
	from := c.pathOf(call.From)
	mayNeedLift := func() bool { return exchanges || c.isOverlayDirectory(from) }
	// Most renames return here, without the cost of a change of rights.
	// A privileged daemon skips this check, since root must not look up a path that a command names.
	if !l.isPrivileged && !mayNeedLift() {
		return nil
	}
	to := c.pathOf(call.To)
	j := new(job)
	if j.rights, err = rightsOf(c.directory); err != nil {
		return nil
	}
	_ = j.rights.do(func() error { // if it fails, there are no directories
		if mayNeedLift() {
			j.add(c, from, to, call.Flags)
		}
		if exchanges {
			j.add(c, to, from, call.Flags)
		}
		return nil
	})
	if len(j.directories) == 0 {
		return nil
	}
	return j
}

// add takes in the directory at fromPath, unless the rename needs no lift or would fail after one too.
func (j *job) add(c *caller, fromPath, toPath string, flags uint32) {
	to, err := c.open(toPath)
	if err != nil {
		return
	}
	defer to.close()
	from, err := c.open(fromPath)
	if err != nil {
		return
	}
	if from.mayBecome(to, flags) && from.mayBeLower() {
		j.directories = append(j.directories, from)
	} else {
		from.close()
	}
}
