//go:build linux

package snapshot

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// stopPatience is for a thread that sleeps in the kernel, as a parent does until its vforked child has run.
	stopPatience = time.Second
	stopPause    = 100 * time.Microsecond
)

// Mapped are the files that processes can write through memory. A file counts if its inode or its
// base name is listed, since the number that an overlay shows need not be that of the upper file.
type Mapped struct {
	Inodes []uint64
	Names  []string
}

// Frozen are processes that hold still.
type Frozen struct {
	Mapped Mapped
	// Thaw lets them go on. So does the end of this process, however it comes.
	Thaw func()
}

// Freeze stops the process init and all its descendants, as their tracer. Unlike SIGSTOP, that does not
// show to a shell or any other parent, and it needs no cgroup. The caller must own their user namespace.
func Freeze(ctx context.Context, init int) (*Frozen, error) {
	var (
		f       = &freezer{seized: map[int]bool{}, processes: map[int]bool{init: true}}
		result  = make(chan error)
		release = make(chan struct{})
		tracer  int
	)
	onDisposableThread(func() {
		tracer = unix.Gettid()
		result <- f.stopAll(ctx)
		<-release
	})
	// The tracer's exit frees its tracees with their pending signals, which PTRACE_DETACH would drop.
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
	return &Frozen{f.mapped(), thaw}, nil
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

type freezer struct {
	// seized has every thread that was met, and processes every process.
	seized, processes map[int]bool
}

// stopAll goes on until a round finds no new thread: one that was running may have started another.
func (f *freezer) stopAll(ctx context.Context) error {
	for {
		var stopping []int
		met := len(f.seized)
		for _, thread := range f.threads() {
			if f.seized[thread] {
				continue
			}
			f.seized[thread] = true
			switch err := unix.PtraceSeize(thread); {
			case err == nil:
				_ = unix.PtraceInterrupt(thread) // it may have ended
				stopping = append(stopping, thread)
			case errors.Is(err, unix.EPERM) && statusOf(thread, "TracerPid") == "0" && !isStill(thread):
				return fmt.Errorf("%w: this machine forbids ptrace, so stop the sandbox first", err)
			}
		}
		if len(f.seized) == met {
			return nil
		}
		deadline := time.Now().Add(stopPatience)
		for _, thread := range stopping {
			for !isStill(thread) && ctx.Err() == nil && (time.Now().Before(deadline) || statusOf(thread, "State") != "D") {
				time.Sleep(stopPause)
			}
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
	}
}

// threads returns those of the known processes and of their descendants.
func (f *freezer) threads() (threads []int) {
	var queue []int
	for pid := range f.processes {
		queue = append(queue, pid)
	}
	for ; len(queue) > 0; queue = queue[1:] {
		tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", queue[0])) // it may have ended
		for _, task := range tasks {
			thread, _ := strconv.Atoi(task.Name())
			threads = append(threads, thread)
			children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", queue[0], thread))
			for word := range strings.FieldsSeq(string(children)) {
				if child, _ := strconv.Atoi(word); !f.processes[child] {
					f.processes[child], queue = true, append(queue, child)
				}
			}
		}
	}
	return threads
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

// mapped takes a read-only shared mapping too, which mprotect can make writable.
func (f *freezer) mapped() (m Mapped) {
	const permissionsField, inodeField, pathField = 1, 4, 5
	seen := map[string]bool{}
	for pid := range f.processes {
		maps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/maps", pid)) // it may have ended
		for line := range strings.Lines(string(maps)) {
			fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", pathField+1)
			if len(fields) <= pathField || !strings.HasSuffix(fields[permissionsField], "s") {
				continue
			}
			inode, _ := strconv.ParseUint(fields[inodeField], 10, 64)
			name := strings.ReplaceAll(path.Base(fields[pathField]), `\012`, "\n")
			if key := fields[inodeField] + name; !seen[key] {
				seen[key], m.Inodes, m.Names = true, append(m.Inodes, inode), append(m.Names, name)
			}
		}
	}
	return m
}
