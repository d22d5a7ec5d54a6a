// Wsl stands in for wsl.exe. It takes only the part of its grammar that the driver may use, so --shutdown and --unregister are mistakes.
//
// Like the real one it is a front, here for Windows or Linux, to a service that has the distribution. `wsl --serve DIRECTORY` is that
// service, for root on Linux. It prints the value of WSL_STANDIN, by which a front finds it, and ends with its stdin.
// service_linux.go tells what DIRECTORY holds.
package main

import (
	"encoding/gob"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"

	"a13n-sandbox/test/standin/internal/winargs"
)

// ownFailure is the exit code of wsl.exe itself.
const ownFailure = -1

// A call is a command line, which a front sends first.
type call struct {
	Token, Line string
	WantsUTF8   bool

	// IsMistake says that the line is not in the grammar.
	IsMistake, IsList             bool
	Distribution, User, Directory string
	Argv                          []string
}

// A frame has one of its fields.
type frame struct {
	Stdin, Stdout, Stderr []byte
	IsEndOfInput, IsExit  bool
	Status                int
}

func main() {
	status, err := 0, error(nil)
	if len(os.Args) == 3 && os.Args[1] == "--serve" {
		err = serve(os.Args[2])
	} else {
		status, err = front(winargs.Line())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "the stand-in for wsl.exe:", err)
		status = ownFailure
	}
	os.Exit(status)
}

// parse reads the options from the raw line, as wsl.exe does: quotes are part of a name, and those of --cd know no escapes.
func parse(line string) call {
	c := call{Line: line, IsList: line == "--list --verbose"}
	for rest := line; !c.IsList && !c.IsMistake && c.Argv == nil; {
		var option string
		switch option, rest, _ = strings.Cut(strings.TrimLeft(rest, " "), " "); option {
		case "-d":
			c.Distribution, rest, _ = strings.Cut(rest, " ")
		case "-u":
			c.User, rest, _ = strings.Cut(rest, " ")
		case "--cd":
			if quoted, isQuoted := strings.CutPrefix(rest, `"`); isQuoted {
				c.Directory, rest, _ = strings.Cut(quoted, `"`)
			} else {
				c.Directory, rest, _ = strings.Cut(rest, " ")
			}
		case "--exec":
			c.Argv = winargs.Split(rest)
			c.IsMistake = len(c.Argv) == 0
		default:
			c.IsMistake = true
		}
	}
	return c
}

func front(line string) (status int, _ error) {
	c := parse(line)
	address, token, _ := strings.Cut(os.Getenv("WSL_STANDIN"), "/")
	c.Token, c.WantsUTF8 = token, os.Getenv("WSL_UTF8") == "1"
	if !strings.HasPrefix(address, "127.0.0.1:") {
		return 0, fmt.Errorf("WSL_STANDIN names no service on loopback, but %q", address)
	}
	conn, err := net.Dial("tcp", address)
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	out := &sender{encoder: gob.NewEncoder(conn)}
	if err := out.encoder.Encode(c); err != nil {
		return 0, err
	}
	go func() {
		out.pump(os.Stdin, func(data []byte) frame { return frame{Stdin: data} })
		out.send(frame{IsEndOfInput: true})
	}()
	for in := gob.NewDecoder(conn); ; {
		var f frame
		if err := in.Decode(&f); err != nil || f.IsExit {
			return f.Status, err
		}
		if f.Stdout != nil {
			_, _ = os.Stdout.Write(f.Stdout) // nobody may be reading any more
		} else {
			_, _ = os.Stderr.Write(f.Stderr)
		}
	}
}

type sender struct {
	sync.Mutex
	encoder *gob.Encoder
}

// send has no error: the other direction ends too.
func (s *sender) send(f frame) {
	s.Lock()
	defer s.Unlock()
	_ = s.encoder.Encode(f)
}

func (s *sender) pump(from io.Reader, wrap func([]byte) frame) {
	for buffer := make([]byte, 256<<10); ; {
		n, err := from.Read(buffer)
		if n > 0 {
			s.send(wrap(buffer[:n]))
		}
		if err != nil {
			return
		}
	}
}
