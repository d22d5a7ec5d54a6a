package userns

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
	"kernel.org/pub/linux/libs/security/libcap/psx"
)

// gateVariable has the number of the pipe on which a child learns that its maps are written, a colon, and its directory.
const gateVariable = "A13N_USERNS_GATE"

// The one byte that comes through that pipe.
const (
	keepGroups = 'k' // with one ID, the kernel does not let a process drop them
	dropGroups = 'd'
	becomeUser = 'u' // dropGroups, where UserID takes root's place
)

// Start starts cmd in a new user namespace and those of cloneFlags, and returns once the maps are written.
// The program must call [Enter]. If Start succeeds, the caller waits for cmd or releases it.
//
// Enter goes to cmd.Dir, while it has both the user's own IDs and root's capabilities. cmd keeps the rest of its SysProcAttr, and
// the numbers of its ExtraFiles. The kernel forgets a Pdeathsig in Enter.
func (m Mapping) Start(cmd *exec.Cmd, cloneFlags uintptr) error {
	return m.StartWhile(cmd, cloneFlags, func(int) {})
}

// StartWhile is Start, and runs meanwhile as the program loads and its maps are written. Until that returns, pid is the program's.
func (m Mapping) StartWhile(cmd *exec.Cmd, cloneFlags uintptr, meanwhile func(pid int)) error {
	childEnd, gate, err := os.Pipe()
	if err != nil {
		return err
	}
	defer gate.Close()
	cmd.Env, cmd.Dir = append(cmd.Environ(), fmt.Sprintf("%s=%d:%s", gateVariable, 3+len(cmd.ExtraFiles), cmd.Dir)), ""
	cmd.ExtraFiles = append(slices.Clip(cmd.ExtraFiles), childEnd)
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER | cloneFlags
	// The exec comes before the maps, so that the program loads while they are written. Only ambient capabilities outlast it.
	cmd.SysProcAttr.AmbientCaps = allCapabilities()
	err = cmd.Start()
	_ = childEnd.Close()
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EPERM) || errors.Is(err, unix.EUSERS) {
		return &RefusedError{err}
	} else if err != nil {
		return err
	}
	word := byte(dropGroups)
	if m.Kind == Single {
		word = keepGroups
	} else if _, hasRoot := m.UIDs.Outside(0); !hasRoot {
		word = becomeUser
	}
	var working sync.WaitGroup
	working.Go(func() { meanwhile(cmd.Process.Pid) })
	err = m.writeMaps(cmd.Process.Pid)
	if working.Wait(); err != nil {
		err = &RefusedError{err}
	} else {
		_, err = gate.Write([]byte{word})
	}
	if err != nil {
		_, _ = cmd.Process.Kill(), cmd.Wait()
	}
	return err
}

// allCapabilities asks the kernel, which refuses to raise one that it does not know.
func allCapabilities() (all []uintptr) {
	for c := uintptr(0); c < 64 && unix.Prctl(unix.PR_CAPBSET_READ, c, 0, 0, 0) == nil; c++ {
		all = append(all, c)
	}
	return all
}

func (m Mapping) writeMaps(pid int) error {
	if m.Kind == Range {
		groups := make(chan error, 1)
		go func() { groups <- runMapProgram("newgidmap", pid, m.GIDs) }()
		return cmp.Or(runMapProgram("newuidmap", pid, m.UIDs), <-groups)
	}
	write := func(file, content string) error {
		return os.WriteFile(fmt.Sprintf("/proc/%d/%s", pid, file), []byte(content), 0)
	}
	if m.Kind == Single {
		if err := write("setgroups", "deny"); err != nil {
			return err
		}
	}
	return cmp.Or(write("uid_map", m.UIDs.lines()), write("gid_map", m.GIDs.lines()))
}

func (e Extents) lines() string {
	var lines strings.Builder
	for _, extent := range e {
		fmt.Fprintln(&lines, extent.Inside, extent.Outside, extent.Count)
	}
	return lines.String()
}

func runMapProgram(program string, pid int, extents Extents) error {
	output, err := exec.Command(program, append([]string{strconv.Itoa(pid)}, strings.Fields(extents.lines())...)...).CombinedOutput()
	if output = bytes.TrimSpace(output); err != nil && len(output) > 0 {
		return errors.New(string(output))
	} else if err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	return nil
}

// Enter waits for the maps of a program that [Mapping.Start] has started, and makes every thread the namespace's root.
// It must come before the program forbids inspection, after which its parent could not write the maps.
func Enter() error {
	number, directory, _ := strings.Cut(os.Getenv(gateVariable), ":")
	gate, err := strconv.Atoi(number)
	if err != nil {
		return errors.New("only a13n-sandbox can start this command")
	}
	_ = os.Unsetenv(gateVariable)
	file := os.NewFile(uintptr(gate), "gate")
	defer file.Close()
	var word [1]byte
	if _, err := file.Read(word[:]); err != nil {
		return fmt.Errorf("wait for the ID maps: %w", err)
	}
	if directory != "" {
		if err := os.Chdir(directory); err != nil {
			return err
		}
	}
	// With one ID, the maps alone have made it root.
	if id := 0; word[0] != keepGroups {
		if word[0] == becomeUser {
			id = UserID
		}
		if err := cmp.Or(syscall.Setgroups(nil), syscall.Setresgid(id, id, id), syscall.Setresuid(id, id, id)); err != nil {
			return &RefusedError{fmt.Errorf("become its root: %w", err)}
		}
	}
	return clearInheritable()
}

// clearInheritable clears the ambient capabilities too. Root needs neither set, and a program of another account must get none.
func clearInheritable() error {
	header, sets := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &[2]unix.CapUserData{}
	if err := unix.Capget(header, &sets[0]); err != nil {
		return os.NewSyscallError("capget", err)
	}
	sets[0].Inheritable, sets[1].Inheritable = 0, 0
	return setCapabilities(sets)
}

// DropCapabilities leaves no thread any but keep, which has a bit for each. No program that it starts inherits those.
func DropCapabilities(keep uint32) error {
	return setCapabilities(&[2]unix.CapUserData{{Effective: keep, Permitted: keep}})
}

func setCapabilities(sets *[2]unix.CapUserData) error {
	header := &unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	var pinned runtime.Pinner
	defer pinned.Unpin()
	pinned.Pin(header)
	pinned.Pin(sets)
	if _, _, errno := psx.Syscall3(unix.SYS_CAPSET, uintptr(unsafe.Pointer(header)), uintptr(unsafe.Pointer(sets)), 0); errno != 0 {
		return &RefusedError{os.NewSyscallError("capset", errno)}
	}
	return nil
}

func closeOnExec(fd int) { syscall.CloseOnExec(fd) }
