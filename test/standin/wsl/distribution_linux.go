package main

import (
	"cmp"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	enteredVariable = "WSL_STANDIN_ENTERED"
	// drive is Z:, which as under Wine is this machine's root.
	drive = "/mnt/z"
	// The distribution's own user is nobody, so a project that it works in must be open to all.
	userID   = 65534
	userHome = "/home/user"
)

// enter runs the service again, as the first process of namespaces of its own.
func enter(directory string) error {
	cmd := exec.Command("/proc/self/exe", "--serve", directory)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.Env = os.Stdin, os.Stdout, os.Stderr, []string{enteredVariable + "=1", "PATH=/usr/bin:/bin"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID, Unshareflags: syscall.CLONE_NEWNS}
	if err := cmd.Start(); err != nil {
		return err
	}
	return errors.Join(os.WriteFile(filepath.Join(directory, pidName), fmt.Append(nil, cmd.Process.Pid), 0o644), cmd.Wait())
}

// A distribution has this machine's programs, and its own /var/lib, /root, /home, /run and /tmp. The first three lie in the service's directory.
type distribution struct {
	children struct {
		sync.Mutex
		byPID map[int]chan<- syscall.WaitStatus
	}
	clients struct {
		sync.Mutex
		count int
	}
}

func (d *distribution) boot(directory string) error {
	err := cmp.Or(
		os.Chdir(directory), unix.Mount("proc", "/proc", "proc", 0, ""),
		os.MkdirAll("var-lib", 0o755), os.MkdirAll("root", 0o700), os.MkdirAll("home/user", 0o755), os.Chown("home/user", userID, userID),
		unix.Mount("none", "/mnt", "tmpfs", 0, "mode=755"), os.Mkdir(drive, 0o755), unix.Mount("/", drive, "", unix.MS_BIND|unix.MS_REC, ""),
		unix.Mount("var-lib", "/var/lib", "", unix.MS_BIND, ""), unix.Mount("root", "/root", "", unix.MS_BIND, ""), unix.Mount("home", "/home", "", unix.MS_BIND, ""),
		unix.Mount("none", "/tmp", "tmpfs", 0, ""), unix.Mount("none", "/run", "tmpfs", 0, "mode=755"),
		// Through such a socket a distribution runs the programs of Windows.
		os.Mkdir("/run/WSL", 0o755), unix.Mknod("/run/WSL/1_interop", unix.S_IFSOCK|0o777, 0))
	d.children.byPID = map[int]chan<- syscall.WaitStatus{}
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	go func() {
		for range ended {
			d.reap()
		}
	}()
	return err
}

// reap owns every wait, since orphans come to the first process too.
func (d *distribution) reap() {
	d.children.Lock()
	defer d.children.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		if pid <= 0 {
			return
		} else if waiter := d.children.byPID[pid]; waiter != nil {
			waiter <- status
			delete(d.children.byPID, pid)
		}
	}
}

// join counts a client until leave. WSL stops a distribution 15 s after the last has left, and this one stops at once.
func (d *distribution) join() (leave func()) {
	d.clients.Lock()
	defer d.clients.Unlock()
	d.clients.count++
	return sync.OnceFunc(func() {
		d.clients.Lock()
		defer d.clients.Unlock()
		// This is the first process of a namespace of its own, so that reaches no other.
		for d.clients.count--; d.clients.count == 0 && syscall.Kill(-1, syscall.SIGKILL) == nil; {
			time.Sleep(time.Millisecond)
		}
	})
}

type process struct {
	argv   []string
	isRoot bool
	// directory is empty for the account's home.
	directory string
}

func (d *distribution) start(p process, files []*os.File) (<-chan syscall.WaitStatus, error) {
	path, err := exec.LookPath(p.argv[0])
	if err != nil {
		return nil, err
	}
	home, system := "/root", &syscall.SysProcAttr{Setsid: true}
	if !p.isRoot {
		home, system.Credential = userHome, &syscall.Credential{Uid: userID, Gid: userID}
	}
	// WSL appends the PATH of Windows.
	variables := []string{"HOME=" + home, "PATH=/usr/local/bin:/usr/bin:/bin:" + drive + "/usr/bin", "WSL_INTEROP=/run/WSL/1_interop"}
	d.children.Lock()
	defer d.children.Unlock()
	started, err := os.StartProcess(path, p.argv, &os.ProcAttr{Dir: cmp.Or(p.directory, home), Env: variables, Files: files, Sys: system})
	if err != nil {
		return nil, err
	}
	ended := make(chan syscall.WaitStatus, 1)
	d.children.byPID[started.Pid] = ended
	return ended, started.Release()
}

func (d *distribution) run(p process, in *gob.Decoder, out *sender) (_ syscall.WaitStatus, err error) {
	leave := d.join()
	defer leave()
	var read, write [3]*os.File
	for i := range read {
		if read[i], write[i], err = os.Pipe(); err != nil {
			return 0, err
		}
		defer read[i].Close()
		defer write[i].Close()
	}
	ended, err := d.start(p, []*os.File{read[0], write[1], write[2]})
	if err = errors.Join(err, read[0].Close(), write[1].Close(), write[2].Close()); err != nil {
		return 0, err
	}
	go func() {
		defer leave() // the front was killed, or has its answer
		defer write[0].Close()
		for f := (frame{}); in.Decode(&f) == nil; f = (frame{}) {
			if _, _ = write[0].Write(f.Stdin); f.IsEndOfInput {
				_ = write[0].Close()
			}
		}
	}()
	var pumps sync.WaitGroup
	pumps.Go(func() { out.pump(read[1], func(data []byte) frame { return frame{Stdout: data} }) })
	pumps.Go(func() { out.pump(read[2], func(data []byte) frame { return frame{Stderr: data} }) })
	pumps.Wait()
	return <-ended, nil
}
