package cli

import (
	"io"
	"os"
	"os/exec"

	"a13n-sandbox/cmd/a13n-sandbox/internal/tty"
	"a13n-sandbox/cmd/internal/child"
	"a13n-sandbox/proto/sharedfile"
)

// A pager writes to out, or to the user's pager if out is a terminal. That starts with the first write.
type pager struct {
	out        io.Writer
	isTerminal bool
	started    bool
	cmd        *exec.Cmd
	pipe       io.WriteCloser
}

func newPager(out io.Writer) *pager {
	file, isFile := out.(*os.File)
	return &pager{out: out, isTerminal: isFile && tty.Is(file)}
}

func (p *pager) Write(text []byte) (int, error) {
	if p.isTerminal && !p.started {
		p.started = true
		p.start()
	}
	return p.out.Write(text)
}

// start leaves the terminal as the output if there is no pager.
func (p *pager) start() {
	command, isSet := os.LookupEnv("PAGER")
	if _, err := exec.LookPath("less"); !isSet && err == nil && os.Getenv("TERM") != "dumb" {
		command = "less"
	}
	if command == "" {
		return
	}
	cmd := child.Shell(command)
	cmd.Stdout, cmd.Stderr = p.out, os.Stderr
	// Colours are shown, and a short text is only printed. The user's own options come later, and so win.
	options, isSet := os.LookupEnv("LESS")
	if !isSet {
		options = "-FX"
	}
	cmd.Env = append(os.Environ(), "LESS=-R "+options)
	if pipe, err := cmd.StdinPipe(); err == nil && cmd.Start() == nil {
		p.out, p.cmd, p.pipe = pipe, cmd, pipe
	}
}

// finish waits for the user to leave the pager, and returns the writer's error unless it came of that.
func (p *pager) finish(err error) error {
	if p.cmd == nil {
		return err
	}
	_, _ = p.pipe.Close(), p.cmd.Wait() // the pager has said what it had to say
	if sharedfile.IsUnread(err) {
		return nil
	}
	return err
}
