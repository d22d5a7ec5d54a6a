package session

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	eipv1 "a13n-sandbox/proto/eip/v1"
	"a13n-sandbox/proto/owntree"
)

// HookProgram is the path at which commands find this binary, to ask for a step. It writes a label to HookSocket
// and shuts down its writing half. The daemon never writes, and closes the connection once the step is recorded.
const (
	HookProgram = "/run/a13n-envd/step"
	HookSocket  = HookProgram + ".sock"
)

const (
	// maxHookCalls are served at once, and more wait their turn.
	maxHookCalls      = 16
	maxHookLabelBytes = 1024
	// hookPatience is how long a caller may take to write its label.
	hookPatience = 2 * time.Second
	acceptPause  = 100 * time.Millisecond
)

// hookFiles maps the paths at which Sessions see HookProgram and HookSocket to the daemon's own paths for them.
func (h HistoryOptions) hookFiles() map[string]string {
	if h.Directory == "" || h.HookDirectory == "" {
		return nil
	}
	files := map[string]string{}
	for _, path := range []string{HookProgram, HookSocket} {
		files[path] = filepath.Join(h.HookDirectory, filepath.Base(path))
	}
	return files
}

// offerHook creates the hook's files, and serves its socket until the process ends.
// It must run before any Session opens, since root in a Session may be able to write their directory.
func (s *stepper) offerHook(options HistoryOptions) {
	files := options.hookFiles()
	if files == nil {
		return
	}
	listener, err := listenToAll(files[HookSocket])
	if err == nil {
		go s.serveHooks(listener)
		err = placeSelf(files[HookProgram])
	}
	if err != nil {
		s.log.Warn("commands cannot ask for steps", zap.Error(err)) // turns and Hosts can still end steps
	}
}

func listenToAll(path string) (net.Listener, error) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.RemoveAll(path)); err != nil {
		return nil, err
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// placeSelf copies this binary to path, unless a launcher has mounted it there.
func placeSelf(path string) error {
	const self = "/proc/self/exe"
	own, err := os.Stat(self)
	if err != nil {
		return err
	} else if there, err := os.Lstat(path); err == nil && os.SameFile(own, there) {
		return nil
	}
	if err := os.RemoveAll(path); err != nil {
		return err
	} else if err := owntree.CopyFile(self, path); err != nil {
		return err
	}
	return os.Chmod(path, 0o555)
}

func (s *stepper) serveHooks(listener net.Listener) {
	for slots := make(chan struct{}, maxHookCalls); ; {
		slots <- struct{}{}
		conn, err := listener.Accept()
		go func() {
			defer func() { <-slots }()
			if err != nil {
				time.Sleep(acceptPause) // the daemon is short of descriptors
				return
			}
			defer conn.Close()
			_ = conn.SetReadDeadline(time.Now().Add(hookPatience)) // fails only once it is closed
			if label, err := io.ReadAll(io.LimitReader(conn, maxHookLabelBytes)); err == nil {
				s.endStep(context.Background(), &s.toolSteps, eipv1.StepCause_TOOL, string(label))
			}
		}()
	}
}
