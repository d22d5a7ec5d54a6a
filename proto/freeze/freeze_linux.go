package freeze

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// stopPatience is for a thread that sleeps in the kernel, as a parent does until its vforked child has run.
	stopPatience = time.Second
	stopPause    = 100 * time.Microsecond
)

// Frozen are processes that hold still.
type Frozen struct {
	// Processes has each before its children.
	Processes []int
	// Thaw lets them go on.
	Thaw func()
}

// Tree stops the process init and all its descendants. The caller must own their user namespace.
func Tree(ctx context.Context, init int) (*Frozen, error) {
	return (&freezer{tops: []int{init}}).freeze(ctx)
}

// Below stops the descendants of parents, which themselves go on.
//
// A process that cannot be traced, as in a container without CAP_SYS_PTRACE, gets SIGSTOP after its parent has
// stopped, and SIGCONT before that goes on. So no shell finds its job stopped. But such a process stays stopped
// if the caller dies, so Below is only for processes that end with the caller.
func Below(ctx context.Context, parents []int) (*Frozen, error) {
	return (&freezer{tops: parents, isBelow: true}).freeze(ctx)
}

// Descendants returns those of parents, each before its children.
func Descendants(parents []int) []int { return withDescendants(parents)[len(parents):] }

func withDescendants(tops []int) []int {
	processes, isKnown := slices.Clone(tops), map[int]bool{}
	for _, pid := range tops {
		isKnown[pid] = true
	}
	for i := 0; i < len(processes); i++ {
		for _, thread := range threadsOf(processes[i]) {
			children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", processes[i], thread)) // it may have ended
			for word := range strings.FieldsSeq(string(children)) {
				if child, _ := strconv.Atoi(word); !isKnown[child] {
					isKnown[child], processes = true, append(processes, child)
				}
			}
		}
	}
	return processes
}

func threadsOf(pid int) (threads []int) {
	tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)) // it may have ended
	for _, task := range tasks {
		thread, _ := strconv.Atoi(task.Name())
		threads = append(threads, thread)
	}
	return threads
}

type freezer struct {
	tops    []int
	isBelow bool

	// processes are those of the last round, and met has every thread of any.
	processes []int
	met       map[int]bool
	// traced are threads, and signalled are processes, in the order in which they were stopped.
	traced, signalled []int
	// stopping are the threads that have yet to be seen still.
	stopping []int
}

func (f *freezer) freeze(ctx context.Context) (*Frozen, error) {
	if f.isBelow && len(Descendants(f.tops)) == 0 {
		return &Frozen{Thaw: func() {}}, nil
	}
	var (
		result  = make(chan error)
		release = make(chan struct{})
		tracer  int
	)
	f.met = map[int]bool{}
	onDisposableThread(func() {
		tracer = unix.Gettid()
		result <- f.stopAll(ctx)
		<-release
		f.release()
	})
	thaw := func() {
		close(release)
		for unix.Tgkill(os.Getpid(), tracer, 0) == nil {
			time.Sleep(stopPause)
		}
	}
	if err := <-result; err != nil {
		thaw()
		return nil, fmt.Errorf("hold the sandbox's processes still: %w", err)
	}
	return &Frozen{f.processes, thaw}, nil
}

// onDisposableThread runs work on a thread that exits afterwards, as any locked one does but the main thread.
func onDisposableThread(work func()) {
	started := make(chan struct{})
	go func() {
		if runtime.LockOSThread(); unix.Gettid() == os.Getpid() {
			defer runtime.UnlockOSThread()
			defer close(started)
			onDisposableThread(work)
			return
		}
		close(started)
		work()
	}()
	<-started
}

// stopAll goes on until a round finds no new thread: one that was running may have started another.
func (f *freezer) stopAll(ctx context.Context) error {
	for met := -1; met != len(f.met); {
		met = len(f.met)
		if f.processes = withDescendants(f.tops); f.isBelow {
			f.processes = f.processes[len(f.tops):]
		}
		for _, pid := range f.processes {
			if err := f.stop(ctx, pid); err != nil {
				return err
			}
		}
		if f.awaitStops(ctx); ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
	return nil
}

func (f *freezer) stop(ctx context.Context, pid int) error {
	for _, thread := range threadsOf(pid) {
		if f.met[thread] {
			continue
		}
		f.met[thread] = true
		switch err := unix.PtraceSeize(thread); {
		case err == nil:
			_ = unix.PtraceInterrupt(thread) // it may have ended
			f.traced = append(f.traced, thread)
		case errors.Is(err, unix.ESRCH) || isStill(thread):
			continue
		case !f.isBelow && statusOf(thread, "TracerPid") == "0":
			return fmt.Errorf("%w: this machine forbids ptrace, so stop the sandbox first", err)
		case !f.isBelow:
			continue // a debugger has it
		case !slices.Contains(f.signalled, pid):
			f.awaitStops(ctx)
			if err := unix.Kill(pid, unix.SIGSTOP); err != nil && !errors.Is(err, unix.ESRCH) {
				return os.NewSyscallError("kill", err)
			}
			f.signalled = append(f.signalled, pid)
		}
		f.stopping = append(f.stopping, thread)
	}
	return nil
}

func (f *freezer) awaitStops(ctx context.Context) {
	deadline := time.Now().Add(stopPatience)
	for _, thread := range f.stopping {
		for !isStill(thread) && ctx.Err() == nil && (time.Now().Before(deadline) || f.mayYetStop(thread)) {
			time.Sleep(stopPause)
		}
	}
	f.stopping = nil
}

// mayYetStop is false of a thread that is stuck in the kernel, and of one that another process has sent SIGCONT.
func (f *freezer) mayYetStop(thread int) bool {
	return statusOf(thread, "State") != "D" && slices.Contains(f.traced, thread)
}

// release leaves most threads to the tracer's exit, which frees them whatever they are doing.
func (f *freezer) release() {
	for _, pid := range slices.Backward(f.signalled) {
		_ = unix.Kill(pid, unix.SIGCONT) // it may have ended
	}
	for _, thread := range f.traced {
		// One that stopped to take a signal would lose it, if this process has waited for its children meanwhile.
		var info unix.Siginfo
		_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_GETSIGINFO, uintptr(thread), 0, uintptr(unsafe.Pointer(&info)), 0, 0)
		if errno == 0 && info.Code>>8 != unix.PTRACE_EVENT_STOP {
			_, _, _ = unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_DETACH, uintptr(thread), 0, uintptr(info.Signo), 0, 0)
		}
	}
}

// statusOf returns the first word of a line in the thread's status, or "" once it has gone.
func statusOf(thread int, key string) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", thread))
	_, rest, _ := strings.Cut(string(status), "\n"+key+":\t")
	return rest[:max(0, strings.IndexAny(rest, " \n"))]
}

func isStill(thread int) bool {
	return slices.Contains([]string{"", "t", "T", "Z", "X"}, statusOf(thread, "State"))
}
