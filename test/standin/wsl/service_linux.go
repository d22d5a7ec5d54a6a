package main

import (
	"cmp"
	"crypto/rand"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"unicode/utf16"
)

// The service's directory. A test may write the first four at any time.
const (
	// listName has the rows of --list --verbose, in place of defaultList.
	listName = "list"
	// failureName has a code, with which every call then fails.
	failureName = "failure"
	// oldName, if it is there, makes the service ignore WSL_UTF8.
	oldName = "old"
	// unmountedName, if it is there, says that WSL has mounted no drive.
	unmountedName = "unmounted"
	// logName has each command line.
	logName = "log"
	// pidName has the service's PID outside its namespace.
	pidName = "pid"
)

const defaultList = "* Ubuntu-24.04      Stopped         2\n  docker-desktop    Running         2\n"

// A service is a distribution's first process. Every name in its list leads to that one distribution.
type service struct {
	// state is the directory, which the distribution's own mounts may cover.
	state *os.Root
	token string
	distribution
}

func serve(directory string) (err error) {
	if directory, err = filepath.Abs(directory); err != nil {
		return err
	} else if os.Getpid() != 1 || os.Getenv(enteredVariable) == "" {
		return enter(directory)
	}
	s := &service{token: rand.Text()}
	if s.state, err = os.OpenRoot(directory); err != nil {
		return err
	}
	if err := s.boot(directory); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Printf("%s/%s\n", listener.Addr(), s.token)
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.attend(conn.(*net.TCPConn))
		}
	}()
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func (s *service) setting(name string) (text string, isSet bool) {
	content, err := s.state.ReadFile(name)
	return string(content), err == nil
}

func (s *service) attend(conn *net.TCPConn) {
	defer conn.Close()
	in, out := gob.NewDecoder(conn), &sender{encoder: gob.NewEncoder(conn)}
	var c call
	if in.Decode(&c) != nil || c.Token != s.token {
		return
	}
	if log, err := s.state.OpenFile(logName, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644); err == nil {
		fmt.Fprintln(log, c.Line)
		_ = log.Close() // a test misses the line
	}
	out.send(frame{IsExit: true, Status: s.answer(c, in, out)})
	// A close with input unread would reset the connection, and the front would lose the last frames.
	_ = conn.CloseWrite()
	_, _ = io.Copy(io.Discard, conn)
}

// encode spells the service's own text. It is German, since only codes and states are the same in every language.
func (s *service) encode(c call, text string) []byte {
	text = strings.ReplaceAll(text, "\n", "\r\n")
	if _, isOld := s.setting(oldName); c.WantsUTF8 && !isOld {
		return []byte(text)
	}
	encoded, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(text))) // cannot fail
	return encoded
}

func (s *service) answer(c call, in *gob.Decoder, out *sender) (status int) {
	fail := func(text, code string) int {
		if code != "" {
			text += "\nFehlercode: " + code
		}
		out.send(frame{Stdout: s.encode(c, text+"\n")})
		return ownFailure
	}
	rows, hasList := s.setting(listName)
	if !hasList {
		rows = defaultList
	}
	switch code, isBroken := s.setting(failureName); {
	case c.IsMistake:
		return fail("Ungültiges Befehlszeilenargument: "+c.Line, "")
	case isBroken:
		return fail("Der Dienst läuft nicht.", code)
	case c.IsList && rows == "":
		return fail("Für das Windows-Subsystem für Linux sind keine Distributionen installiert.", "")
	case c.IsList:
		out.send(frame{Stdout: s.encode(c, "  NAME              STATUS          VERSION\n"+rows)})
		return 0
	case !strings.Contains(strings.ToLower(rows), strings.ToLower(cmp.Or(c.Distribution, "*"))+" "):
		return fail("Es ist keine Distribution mit diesem Namen vorhanden.", "Wsl/Service/WSL_E_DISTRO_NOT_FOUND")
	case c.User != "" && c.User != "root":
		return fail("Der Benutzer wurde nicht gefunden.", "Wsl/Service/WSL_E_USER_NOT_FOUND")
	}
	p := process{argv: c.Argv, isRoot: c.User == "root"}
	isOnDrive := strings.HasPrefix(strings.ToUpper(c.Directory), `Z:\`)
	if _, isUnmounted := s.setting(unmountedName); isOnDrive {
		if p.directory = filepath.Join(drive, strings.ReplaceAll(c.Directory[3:], `\`, "/")); !isDirectory(p.directory) {
			return fail("Das System kann den Pfad nicht finden.", "Wsl/ERROR_PATH_NOT_FOUND")
		} else if isUnmounted {
			p.directory = ""
		}
	} else if !strings.HasPrefix(c.Directory, "/") && c.Directory != "" {
		return fail("Falscher Parameter.", "Wsl/E_INVALIDARG")
	} else if isDirectory(c.Directory) { // one that is missing is only logged
		p.directory = c.Directory
	}
	ended, err := s.run(p, in, out)
	if err != nil {
		return fail(err.Error(), "Wsl/Service/CreateProcess/E_FAIL")
	} else if ended.Signaled() {
		return int(ended) // the raw status, and not 128 more
	}
	return ended.ExitStatus()
}

func isDirectory(path string) bool {
	var stat syscall.Stat_t
	return syscall.Stat(path, &stat) == nil && stat.Mode&syscall.S_IFMT == syscall.S_IFDIR
}
